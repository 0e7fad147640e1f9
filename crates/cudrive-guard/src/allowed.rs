//! The allowlist. What is not here is refused, and so is whatever a later PTX version adds.

/// Instructions on registers alone. They take no address, so none of their modifiers can reach memory.
const ARITHMETIC: &str = "abs add addc and bfe bfi bfind bmsk brev clz cnot copysign cos cvt div dp2a \
    dp4a ex2 fma fns lg2 lop3 mad mad24 madc max min mov mul mul24 neg not or popc prmt rcp rem rsqrt \
    sad selp set setp shf shl shr sin slct sqrt sub subc szext tanh testp xor \
    vabsdiff vabsdiff2 vabsdiff4 vadd vadd2 vadd4 vavrg2 vavrg4 vmad vmax vmax2 vmax4 vmin vmin2 vmin4 \
    vset vset2 vset4 vshl vshr vsub vsub2 vsub4";
/// Instructions on the registers of a warp.
const COLLECTIVES: &str = "activemask elect match mma movmatrix redux shfl vote";
/// Hints, which change no result and are left out.
const HINTS: &str = "prefetch prefetchu applypriority discard pmevent";

pub(crate) const SPACES: &str = "global shared shared::cta local const param param::entry";
pub(crate) const VECTORS: &str = "v2 v4 v8";
pub(crate) const ORDERS: &str = "weak volatile relaxed acquire release acq_rel cta gpu sys";
pub(crate) const CACHING: &str = "nc ca cg cs lu cv wb wt L1::evict_normal L1::evict_unchanged \
    L1::evict_first L1::evict_last L1::no_allocate L2::evict_normal L2::evict_first L2::evict_last \
    L2::64B L2::128B L2::256B";

/// Special registers that keep their value for a thread's whole life.
const STEADY: &str = "%tid %ntid %ctaid %nctaid %laneid %lanemask_eq %lanemask_le %lanemask_lt \
    %lanemask_ge %lanemask_gt %dynamic_smem_size %total_smem_size %gridid %nwarpid %nsmid \
    %clusterid %nclusterid %cluster_ctaid %cluster_nctaid %cluster_ctarank %cluster_nctarank \
    %is_explicit_cluster %reserved_smem_offset_0 %reserved_smem_offset_1 %reserved_smem_offset_begin \
    %reserved_smem_offset_end %reserved_smem_offset_cap %envreg1 %envreg2";
const CHANGING: &str =
    "%warpid %smid %clock %clock_hi %clock64 %globaltimer %globaltimer_lo %globaltimer_hi";

/// Whether the word is in a list that blanks divide.
pub(crate) fn is_listed(list: &str, word: &str) -> bool {
    list.match_indices(word).any(|(at, _)| {
        let is_edge = |byte: Option<&u8>| byte.is_none_or(|&byte| byte == b' ');
        let bytes = list.as_bytes();
        !word.is_empty()
            && is_edge(bytes.get(at.wrapping_sub(1)))
            && is_edge(bytes.get(at + word.len()))
    })
}

pub(crate) fn is_arithmetic(opcode: &str) -> bool {
    is_listed(ARITHMETIC, opcode)
}

pub(crate) fn is_collective(opcode: &str) -> bool {
    is_listed(COLLECTIVES, opcode)
}

pub(crate) fn is_hint(opcode: &str) -> bool {
    is_listed(HINTS, opcode)
}

pub(crate) fn is_special_register(name: &str) -> bool {
    is_listed(STEADY, name) || is_listed(CHANGING, name)
}

pub(crate) fn is_changing(special_register: &str) -> bool {
    is_listed(CHANGING, special_register.split('.').next().unwrap_or_default())
}

/// The size of a type that memory can hold.
pub(crate) fn size_of_type(modifier: &str) -> Option<u32> {
    let ty = cudrive_ptx::Type::from_name(modifier)?;
    (ty != cudrive_ptx::Type::Pred && !ty.is_opaque()).then(|| ty.size())
}
