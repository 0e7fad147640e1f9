//! The values of CUDA's enums and flags. The runtime's equal the driver's, except where both are here.

/// Declares modules of constants. Each one's name in C is its module's prefix and its own name, unless
/// `as` gives the rest.
macro_rules! constants {
    ($($module:ident: $type:ty = $prefix:literal { $($name:ident = $value:literal $(as $c:literal)?),* $(,)? })*) => {$(
        pub mod $module {
            $(pub const $name: $type = $value;)*

            #[cfg(test)]
            crate::abi::tests::declare!(|facts| {
                $(facts.constant(&[$prefix, [$($c,)? stringify!($name)][0]].concat(), $name as i64);)*
            });
        }
    )*};
}

constants! {
    context_flag: u32 = "CU_CTX_" { SCHED_MASK = 7, MAP_HOST = 8, FLAGS_MASK = 0xff }
    limit: u32 = "CU_LIMIT_" {
        STACK_SIZE = 0, MALLOC_HEAP_SIZE = 2, DEV_RUNTIME_SYNC_DEPTH = 3,
        MAX_L2_FETCH_GRANULARITY = 5, PERSISTING_L2_CACHE_SIZE = 6,
    }
    cache_preference: u32 = "CU_FUNC_CACHE_PREFER_" { EQUAL = 3 }
    bank_size: u32 = "CU_SHARED_MEM_CONFIG_" { FOUR_BYTE_BANK_SIZE = 1, EIGHT_BYTE_BANK_SIZE = 2 }
    lookup_flag: u64 = "CU_GET_PROC_ADDRESS_" { PER_THREAD_DEFAULT_STREAM = 2 }
    lookup_result: u32 = "CU_GET_PROC_ADDRESS_" { SUCCESS = 0, SYMBOL_NOT_FOUND = 1 }

    jit_option: u32 = "CU_JIT_" {
        WALL_TIME = 2, INFO_LOG_BUFFER = 3, INFO_LOG_BUFFER_SIZE_BYTES = 4, ERROR_LOG_BUFFER = 5,
        ERROR_LOG_BUFFER_SIZE_BYTES = 6,
    }
    jit_input: u32 = "CU_JIT_INPUT_" { NVVM = 5 }
    loading_mode: u32 = "CU_MODULE_" { LAZY_LOADING = 2 }
    function_attribute: u32 = "CU_FUNC_ATTRIBUTE_" {
        MAX_THREADS_PER_BLOCK = 0, SHARED_SIZE_BYTES = 1, CONST_SIZE_BYTES = 2, LOCAL_SIZE_BYTES = 3,
        NUM_REGS = 4, PTX_VERSION = 5, BINARY_VERSION = 6, CACHE_MODE_CA = 7,
        MAX_DYNAMIC_SHARED_SIZE_BYTES = 8, PREFERRED_SHARED_MEMORY_CARVEOUT = 9, CLUSTER_SIZE_MUST_BE_SET = 10,
        REQUIRED_CLUSTER_WIDTH = 11, CLUSTER_SCHEDULING_POLICY_PREFERENCE = 15,
    }
    launch_attribute: u32 = "CU_LAUNCH_ATTRIBUTE_" {
        ACCESS_POLICY_WINDOW = 1, COOPERATIVE = 2, SYNCHRONIZATION_POLICY = 3, CLUSTER_DIMENSION = 4,
        PROGRAMMATIC_EVENT = 7, PRIORITY = 8, MEM_SYNC_DOMAIN_MAP = 9, MEM_SYNC_DOMAIN = 10,
        LAUNCH_COMPLETION_EVENT = 12, DEVICE_UPDATABLE_KERNEL_NODE = 13, NVLINK_UTIL_CENTRIC_SCHEDULING = 16,
    }
    launch_extra: usize = "CU_LAUNCH_PARAM_" { END_AS_INT = 0, BUFFER_POINTER_AS_INT = 1, BUFFER_SIZE_AS_INT = 2 }

    memory_type: u32 = "CU_MEMORYTYPE_" { HOST = 1, DEVICE = 2, ARRAY = 3, UNIFIED = 4 }
    runtime_memory_type: u32 = "cudaMemoryType" {
        UNREGISTERED = 0 as "Unregistered", HOST = 1 as "Host", DEVICE = 2 as "Device", MANAGED = 3 as "Managed",
    }
    copy_kind: u32 = "cudaMemcpy" {
        HOST_TO_HOST = 0 as "HostToHost", HOST_TO_DEVICE = 1 as "HostToDevice", DEVICE_TO_HOST = 2 as "DeviceToHost",
        DEVICE_TO_DEVICE = 3 as "DeviceToDevice", DEFAULT = 4 as "Default",
    }
    copy_operand: u32 = "CU_MEMCPY_OPERAND_TYPE_" { POINTER = 1, ARRAY = 2 }
    source_order: u32 = "CU_MEMCPY_SRC_ACCESS_ORDER_" { STREAM = 1, DURING_API_CALL = 2, ANY = 3 }
    host_flag: u32 = "CU_MEMHOSTALLOC_" { PORTABLE = 1, DEVICEMAP = 2, WRITECOMBINED = 4 }
    register_flag: u32 = "CU_MEMHOSTREGISTER_" { IOMEMORY = 4, READ_ONLY = 8 }
    attach: u32 = "CU_MEM_ATTACH_" { GLOBAL = 1, HOST = 2, SINGLE = 4 }
    advice: u32 = "CU_MEM_ADVISE_" {
        SET_READ_MOSTLY = 1, UNSET_READ_MOSTLY = 2, SET_PREFERRED_LOCATION = 3, UNSET_PREFERRED_LOCATION = 4,
        SET_ACCESSED_BY = 5, UNSET_ACCESSED_BY = 6,
    }
    range_attribute: u32 = "CU_MEM_RANGE_ATTRIBUTE_" {
        READ_MOSTLY = 1, PREFERRED_LOCATION = 2, ACCESSED_BY = 3, LAST_PREFETCH_LOCATION = 4,
        PREFERRED_LOCATION_TYPE = 5, PREFERRED_LOCATION_ID = 6, LAST_PREFETCH_LOCATION_TYPE = 7,
        LAST_PREFETCH_LOCATION_ID = 8,
    }
    special_device: i32 = "CU_DEVICE_" { CPU = -1, INVALID = -2 }
    location: u32 = "CU_MEM_LOCATION_TYPE_" { NONE = 0, DEVICE = 1, HOST = 2, HOST_NUMA = 3, HOST_NUMA_CURRENT = 4 }
    allocation_type: u32 = "CU_MEM_ALLOCATION_TYPE_" { PINNED = 1, MANAGED = 2 }
    shared_handle: u32 = "CU_MEM_HANDLE_TYPE_" { NONE = 0, POSIX_FILE_DESCRIPTOR = 1 }
    access: u32 = "CU_MEM_ACCESS_FLAGS_PROT_" { NONE = 0, READ = 1, READWRITE = 3 }
    pointer_attribute: u32 = "CU_POINTER_ATTRIBUTE_" {
        CONTEXT = 1, MEMORY_TYPE = 2, DEVICE_POINTER = 3, HOST_POINTER = 4, SYNC_MEMOPS = 6, BUFFER_ID = 7,
        IS_MANAGED = 8, DEVICE_ORDINAL = 9, IS_LEGACY_CUDA_IPC_CAPABLE = 10, RANGE_START_ADDR = 11,
        RANGE_SIZE = 12, MAPPED = 13, ALLOWED_HANDLE_TYPES = 14, IS_GPU_DIRECT_RDMA_CAPABLE = 15,
        ACCESS_FLAGS = 16, MEMPOOL_HANDLE = 17, MAPPING_SIZE = 18, MAPPING_BASE_ADDR = 19, MEMORY_BLOCK_ID = 20,
        IS_HW_DECOMPRESS_CAPABLE = 21,
    }
    pool_attribute: u32 = "CU_MEMPOOL_ATTR_" {
        REUSE_FOLLOW_EVENT_DEPENDENCIES = 1, REUSE_ALLOW_INTERNAL_DEPENDENCIES = 3, RELEASE_THRESHOLD = 4,
        RESERVED_MEM_CURRENT = 5, RESERVED_MEM_HIGH = 6, USED_MEM_CURRENT = 7, USED_MEM_HIGH = 8,
    }

    array_format: u32 = "CU_AD_FORMAT_" {
        UNSIGNED_INT8 = 1, UNSIGNED_INT16 = 2, UNSIGNED_INT32 = 3, SIGNED_INT8 = 8, SIGNED_INT16 = 9,
        SIGNED_INT32 = 10, HALF = 0x10, FLOAT = 0x20, UNORM_INT8X1 = 0xc0, SNORM_INT16X4 = 0xcb,
    }
    channel_kind: u32 = "cudaChannelFormatKind" {
        SIGNED = 0 as "Signed", UNSIGNED = 1 as "Unsigned", FLOAT = 2 as "Float", NONE = 3 as "None",
        FIRST_NORMALIZED = 5 as "UnsignedNormalized8X1", LAST_NORMALIZED = 16 as "SignedNormalized16X4",
    }
    array_flag: u32 = "CUDA_ARRAY3D_" { LAYERED = 1, SURFACE_LDST = 2, CUBEMAP = 4, TEXTURE_GATHER = 8 }
    resource_type: u32 = "CU_RESOURCE_TYPE_" { ARRAY = 0, MIPMAPPED_ARRAY = 1, LINEAR = 2, PITCH2D = 3 }
    address_mode: u32 = "CU_TR_ADDRESS_MODE_" { WRAP = 0, MIRROR = 2, BORDER = 3 }
    filter_mode: u32 = "CU_TR_FILTER_MODE_" { LINEAR = 1 }
    texture_flag: u32 = "CU_TRSF_" {
        READ_AS_INTEGER = 1, NORMALIZED_COORDINATES = 2, SRGB = 0x10, DISABLE_TRILINEAR_OPTIMIZATION = 0x20,
        SEAMLESS_CUBEMAP = 0x40,
    }
    view_format: u32 = "CU_RES_VIEW_FORMAT_" { NONE = 0, UINT_1X8 = 1, FLOAT_4X32 = 0x18 }

    stream_flag: u32 = "CU_STREAM_" { NON_BLOCKING = 1, SET_CAPTURE_DEPENDENCIES = 1 }
    event_flag: u32 = "CU_EVENT_" {
        BLOCKING_SYNC = 1, DISABLE_TIMING = 2, INTERPROCESS = 4, RECORD_EXTERNAL = 1, WAIT_EXTERNAL = 1,
    }
    wait_flag: u32 = "CU_STREAM_WAIT_VALUE_" { GEQ = 0, EQ = 1, AND = 2, NOR = 3 }
    value_operation: u32 = "CU_STREAM_MEM_OP_" {
        WAIT_VALUE_32 = 1, WRITE_VALUE_32 = 2, WAIT_VALUE_64 = 4, WRITE_VALUE_64 = 5, BARRIER = 6,
    }
    capture_status: u32 = "CU_STREAM_CAPTURE_STATUS_" { NONE = 0, ACTIVE = 1, INVALIDATED = 2 }
    capture_mode: u32 = "CU_STREAM_CAPTURE_MODE_" { GLOBAL = 0, RELAXED = 2 }

    node_type: u32 = "CU_GRAPH_NODE_TYPE_" {
        KERNEL = 0, MEMCPY = 1, MEMSET = 2, HOST = 3, GRAPH = 4, EMPTY = 5, WAIT_EVENT = 6, EVENT_RECORD = 7,
        EXT_SEMAS_SIGNAL = 8, EXT_SEMAS_WAIT = 9, MEM_ALLOC = 10, MEM_FREE = 11, BATCH_MEM_OP = 12, CONDITIONAL = 13,
    }
    conditional: u32 = "CU_GRAPH_COND_" { TYPE_IF = 0, TYPE_WHILE = 1, TYPE_SWITCH = 2, ASSIGN_DEFAULT = 1 }
    child_ownership: u32 = "CU_GRAPH_CHILD_GRAPH_OWNERSHIP_" { CLONE = 0, MOVE = 1 }
    instantiate: u64 = "CUDA_GRAPH_INSTANTIATE_FLAG_" {
        AUTO_FREE_ON_LAUNCH = 1, UPLOAD = 2, DEVICE_LAUNCH = 4, USE_NODE_PRIORITY = 8,
    }
    instantiate_result: u32 = "CUDA_GRAPH_INSTANTIATE_" {
        SUCCESS = 0, ERROR = 1, INVALID_STRUCTURE = 2, CONDITIONAL_HANDLE_UNUSED = 5,
    }
    update_result: u32 = "CU_GRAPH_EXEC_UPDATE_" {
        SUCCESS = 0, ERROR_TOPOLOGY_CHANGED = 2, ERROR_NODE_TYPE_CHANGED = 3, ERROR_PARAMETERS_CHANGED = 5,
        ERROR_ATTRIBUTES_CHANGED = 8,
    }
    graph_memory: u32 = "CU_GRAPH_MEM_ATTR_" {
        USED_MEM_CURRENT = 0, USED_MEM_HIGH = 1, RESERVED_MEM_CURRENT = 2, RESERVED_MEM_HIGH = 3,
    }
    user_object: u32 = "CU_" { USER_OBJECT_NO_DESTRUCTOR_SYNC = 1, GRAPH_USER_OBJECT_MOVE = 1 }
}
