//! The structs that describe arrays, textures and surfaces.

use crate::abi::{Union, c_structs};

c_structs! {
    ArrayDescriptor = "CUDA_ARRAY_DESCRIPTOR" {
        width: usize = "Width",
        height: usize = "Height",
        format: u32 = "Format",
        channels: u32 = "NumChannels",
    }

    Array3DDescriptor = "CUDA_ARRAY3D_DESCRIPTOR" {
        width: usize = "Width",
        height: usize = "Height",
        depth: usize = "Depth",
        format: u32 = "Format",
        channels: u32 = "NumChannels",
        flags: u32 = "Flags",
    }

    ChannelFormat = "cudaChannelFormatDesc" { x: i32, y: i32, z: i32, w: i32, kind: u32 = "f" }

    /// Its members for arrays are a handle alone. The others differ between the two interfaces.
    Resource = "CUDA_RESOURCE_DESC" | "cudaResourceDesc" {
        kind: u32 = "resType",
        place: Union<16> = "res",
        flags: u32,
    }

    LinearResource = "decltype(CUDA_RESOURCE_DESC::res.linear)" {
        address: u64 = "devPtr",
        format: u32,
        channels: u32 = "numChannels",
        bytes: usize = "sizeInBytes",
    }

    PitchedResource = "decltype(CUDA_RESOURCE_DESC::res.pitch2D)" {
        address: u64 = "devPtr",
        format: u32,
        channels: u32 = "numChannels",
        width: usize,
        height: usize,
        pitch: usize = "pitchInBytes",
    }

    RuntimeLinearResource = "decltype(cudaResourceDesc::res.linear)" {
        address: u64 = "devPtr",
        format: ChannelFormat = "desc",
        bytes: usize = "sizeInBytes",
    }

    RuntimePitchedResource = "decltype(cudaResourceDesc::res.pitch2D)" {
        address: u64 = "devPtr",
        format: ChannelFormat = "desc",
        width: usize,
        height: usize,
        pitch: usize = "pitchInBytes",
    }

    TextureDescriptor = "CUDA_TEXTURE_DESC" {
        address_modes: [u32; 3] = "addressMode",
        filter: u32 = "filterMode",
        flags: u32,
        max_anisotropy: u32 = "maxAnisotropy",
        level_filter: u32 = "mipmapFilterMode",
        level_bias: f32 = "mipmapLevelBias",
        min_level: f32 = "minMipmapLevelClamp",
        max_level: f32 = "maxMipmapLevelClamp",
        border: [f32; 4] = "borderColor",
        _reserved: [i32; 12],
    }

    RuntimeTextureDescriptor = "cudaTextureDesc" {
        address_modes: [u32; 3] = "addressMode",
        filter: u32 = "filterMode",
        normalizes_values: u32 = "readMode",
        is_srgb: u32 = "sRGB",
        border: [f32; 4] = "borderColor",
        normalizes_coordinates: u32 = "normalizedCoords",
        max_anisotropy: u32 = "maxAnisotropy",
        level_filter: u32 = "mipmapFilterMode",
        level_bias: f32 = "mipmapLevelBias",
        min_level: f32 = "minMipmapLevelClamp",
        max_level: f32 = "maxMipmapLevelClamp",
        is_exactly_trilinear: u32 = "disableTrilinearOptimization",
        is_seamless: u32 = "seamlessCubemap",
    }

    ResourceView = "CUDA_RESOURCE_VIEW_DESC" | "cudaResourceViewDesc" {
        format: u32,
        width: usize,
        height: usize,
        depth: usize,
        first_level: u32 = "firstMipmapLevel",
        last_level: u32 = "lastMipmapLevel",
        first_layer: u32 = "firstLayer",
        last_layer: u32 = "lastLayer",
        _reserved: [u32; 16],
    }
}
