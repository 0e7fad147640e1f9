//! General matrix products: plain, strided, listed and grouped, of one type or of mixed ones.

use super::batch::Place;
use super::element::Element::{self, *};
use super::handle::{Handle, on_host};
use super::matrix::{Address, Operation, Shape, size};
use super::stage::Stage;
use super::status::{Error, Result};

#[derive(Clone, Copy)]
struct Types {
    inputs: Element,
    output: Element,
    factors: Element,
}

/// The `cublasComputeType_t` of 32-bit floats.
const COMPUTE_32F: u32 = 68;

impl Types {
    fn all(element: Element) -> Self {
        Self { inputs: element, output: element, factors: element }
    }

    /// From the `cudaDataType` of A, B and C, and a `cublasComputeType_t` or, as C may pass, another data type.
    fn of([a, b, c]: [u32; 3], compute: u32) -> Result<Self> {
        let (inputs, other, output) = (Element::of(a)?, Element::of(b)?, Element::of(c)?);
        let sums = match compute {
            64 | 65 => F16,
            COMPUTE_32F | 69 | 74 | 75 | 77 | 78 => F32,
            70 | 71 => F64,
            72 | 73 => I32,
            data_type => Element::of(data_type)?.real(),
        };
        match (sums, inputs, output) {
            (F16, F16, F16)
            | (I32, I8, I32)
            | (F32, F16, F16)
            | (F32, Bf16, Bf16)
            | (F32, I8 | F16 | Bf16 | F32, F32)
            | (F32, C32, C32)
            | (F64, F64, F64)
            | (F64, C64, C64)
                if inputs == other =>
            {
                Ok(Self {
                    inputs,
                    output,
                    factors: if output.is_complex() { output } else { sums },
                })
            }
            _ => Err(Error::not_supported(format!(
                "it cannot multiply {inputs:?} by {other:?} into {output:?}, with sums in {sums:?}"
            ))),
        }
    }
}

/// Each operand comes with its pitch.
fn gemm(
    handle: Handle,
    types: Types,
    ([transa, transb], [m, n, k]): ([u32; 2], [i64; 3]),
    [alpha, beta]: [Address; 2],
    [(a, lda), (b, ldb), (c, ldc)]: [(Place, i64); 3],
    count: i64,
) -> Result {
    let (m, n, k, count) =
        (size("m", m)?, size("n", n)?, size("k", k)?, size("batchCount", count)?);
    let mut a = (a, Shape::operand(types.inputs, Operation::of(transa)?, [m, k], ("lda", lda))?);
    let mut b = (b, Shape::operand(types.inputs, Operation::of(transb)?, [k, n], ("ldb", ldb))?);
    let c = (c, Shape::matrix(types.output, [m, n], ("ldc", ldc))?);
    if c.1.is_empty() || count == 0 {
        return Ok(());
    }
    let alpha = handle.scalar("alpha", alpha, types.factors)?;
    let beta = handle.scalar("beta", beta, types.factors)?;
    if alpha.is_known_zero() {
        (a.1.columns, b.1.rows) = (0, 0);
    }
    handle.submit_batch(count, [a, b, c], 1, move |[a, b, c]| {
        Stage::new(c.element).multiply(alpha.get(), a, b, beta.get(), c);
    })
}

fn single(operands: [(Address, i64); 3]) -> [(Place, i64); 3] {
    operands.map(|(address, pitch)| (Place::single(address), pitch))
}

fn listed(operands: [(Address, i64); 3]) -> [(Place, i64); 3] {
    operands.map(|(address, pitch)| (Place::Listed(address), pitch))
}

fn strided(operands: [(Address, i64, i64); 3]) -> [(Place, i64); 3] {
    operands.map(|(address, pitch, stride)| (Place::Strided(address, stride), pitch))
}

routine! {
    "Sgemm_v2": F32, "Dgemm_v2": F64, "Cgemm_v2": C32, "Zgemm_v2": C64, "Hgemm": F16,
    "Cgemm3m": C32, "Zgemm3m": C64; handle, of => Element,
    (transa: u32, transb: u32, m: Int, n: Int, k: Int, alpha: Address, a: Address, lda: Int,
     b: Address, ldb: Int, beta: Address, c: Address, ldc: Int) {
        let operands = single([(a, lda), (b, ldb), (c, ldc)]);
        gemm(handle, Types::all(of), ([transa, transb], [m, n, k]), [alpha, beta], operands, 1)
    }
}

routine! {
    "SgemmBatched": F32, "DgemmBatched": F64, "CgemmBatched": C32, "ZgemmBatched": C64,
    "HgemmBatched": F16, "Cgemm3mBatched": C32; handle, of => Element,
    (transa: u32, transb: u32, m: Int, n: Int, k: Int, alpha: Address, a: Address, lda: Int,
     b: Address, ldb: Int, beta: Address, c: Address, ldc: Int, count: Int) {
        let operands = listed([(a, lda), (b, ldb), (c, ldc)]);
        gemm(handle, Types::all(of), ([transa, transb], [m, n, k]), [alpha, beta], operands, count)
    }
}

routine! {
    "SgemmStridedBatched": F32, "DgemmStridedBatched": F64, "CgemmStridedBatched": C32,
    "ZgemmStridedBatched": C64, "HgemmStridedBatched": F16, "Cgemm3mStridedBatched": C32;
    handle, of => Element,
    (transa: u32, transb: u32, m: Int, n: Int, k: Int, alpha: Address, a: Address, lda: Int, stride_a: i64,
     b: Address, ldb: Int, stride_b: i64, beta: Address, c: Address, ldc: Int, stride_c: i64, count: Int) {
        let operands = strided([(a, lda, stride_a), (b, ldb, stride_b), (c, ldc, stride_c)]);
        gemm(handle, Types::all(of), ([transa, transb], [m, n, k]), [alpha, beta], operands, count)
    }
}

routine! {
    "SgemmEx": (), "CgemmEx": (), "Cgemm3mEx": (); handle, () => (),
    (transa: u32, transb: u32, m: Int, n: Int, k: Int, alpha: Address, a: Address, a_type: u32, lda: Int,
     b: Address, b_type: u32, ldb: Int, beta: Address, c: Address, c_type: u32, ldc: Int) {
        let types = Types::of([a_type, b_type, c_type], COMPUTE_32F)?;
        let operands = single([(a, lda), (b, ldb), (c, ldc)]);
        gemm(handle, types, ([transa, transb], [m, n, k]), [alpha, beta], operands, 1)
    }
}

routine! {
    "GemmEx": (); handle, () => (),
    (transa: u32, transb: u32, m: Int, n: Int, k: Int, alpha: Address, a: Address, a_type: u32, lda: Int,
     b: Address, b_type: u32, ldb: Int, beta: Address, c: Address, c_type: u32, ldc: Int,
     compute: u32, _algorithm: i32) {
        let types = Types::of([a_type, b_type, c_type], compute)?;
        let operands = single([(a, lda), (b, ldb), (c, ldc)]);
        gemm(handle, types, ([transa, transb], [m, n, k]), [alpha, beta], operands, 1)
    }
}

routine! {
    "GemmBatchedEx": (); handle, () => (),
    (transa: u32, transb: u32, m: Int, n: Int, k: Int, alpha: Address, a: Address, a_type: u32, lda: Int,
     b: Address, b_type: u32, ldb: Int, beta: Address, c: Address, c_type: u32, ldc: Int,
     count: Int, compute: u32, _algorithm: i32) {
        let types = Types::of([a_type, b_type, c_type], compute)?;
        let operands = listed([(a, lda), (b, ldb), (c, ldc)]);
        gemm(handle, types, ([transa, transb], [m, n, k]), [alpha, beta], operands, count)
    }
}

routine! {
    "GemmStridedBatchedEx": (); handle, () => (),
    (transa: u32, transb: u32, m: Int, n: Int, k: Int, alpha: Address,
     a: Address, a_type: u32, lda: Int, stride_a: i64, b: Address, b_type: u32, ldb: Int, stride_b: i64,
     beta: Address, c: Address, c_type: u32, ldc: Int, stride_c: i64, count: Int, compute: u32, _algorithm: i32) {
        let types = Types::of([a_type, b_type, c_type], compute)?;
        let operands = strided([(a, lda, stride_a), (b, ldb, stride_b), (c, ldc, stride_c)]);
        gemm(handle, types, ([transa, transb], [m, n, k]), [alpha, beta], operands, count)
    }
}

/// As [`gemm`], but each argument is an array on the host with a value for each group, and the lists
/// run through all the groups.
fn grouped(
    handle: Handle,
    types: Types,
    (operations, sizes): ([Address; 2], [Address; 3]),
    factors: [Address; 2],
    operands: [(Address, Address); 3],
    (groups, counts): (i64, Address),
) -> Result {
    let (groups, mut earlier) = (size("group_count", groups)?, 0);
    for group in 0..groups {
        let read = |array, element| {
            on_host("an array", array, element, groups).map(|it| it.get(group, 0).re as i64)
        };
        let int = |array| read(array, handle.int());
        let operations = [read(operations[0], I32)? as u32, read(operations[1], I32)? as u32];
        let sizes = [int(sizes[0])?, int(sizes[1])?, int(sizes[2])?];
        let factors =
            factors.map(|it| if it == 0 { 0 } else { it + (group * types.factors.size()) as u64 });
        let operand = |(list, pitches): (Address, Address)| {
            let list = list.wrapping_add(earlier * size_of::<Address>() as u64);
            Result::Ok((Place::ListedAnywhere(list), int(pitches)?))
        };
        let operands = [operand(operands[0])?, operand(operands[1])?, operand(operands[2])?];
        let count = int(counts)?;
        gemm(handle, types, (operations, sizes), factors, operands, count)?;
        earlier += count as u64;
    }
    Ok(())
}

routine! {
    "SgemmGroupedBatched": F32, "DgemmGroupedBatched": F64; handle, of => Element,
    (transa: Address, transb: Address, m: Address, n: Address, k: Address, alpha: Address,
     a: Address, lda: Address, b: Address, ldb: Address, beta: Address, c: Address, ldc: Address,
     groups: Int, counts: Address) {
        let (problems, operands) = (([transa, transb], [m, n, k]), [(a, lda), (b, ldb), (c, ldc)]);
        grouped(handle, Types::all(of), problems, [alpha, beta], operands, (groups, counts))
    }
}

routine! {
    "GemmGroupedBatchedEx": (); handle, () => (),
    (transa: Address, transb: Address, m: Address, n: Address, k: Address, alpha: Address,
     a: Address, a_type: u32, lda: Address, b: Address, b_type: u32, ldb: Address,
     beta: Address, c: Address, c_type: u32, ldc: Address, groups: Int, counts: Address, compute: u32) {
        let types = Types::of([a_type, b_type, c_type], compute)?;
        let (problems, operands) = (([transa, transb], [m, n, k]), [(a, lda), (b, ldb), (c, ldc)]);
        grouped(handle, types, problems, [alpha, beta], operands, (groups, counts))
    }
}
