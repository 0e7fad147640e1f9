//! Images on the CPU device: a block of texels in rows, and objects that describe it.

use std::sync::Arc;

use cudrive_cpu::scalar::Type;
use cudrive_cpu::{Edge, ImageObject, Machine};
use parking_lot::Mutex;

use super::CpuBackend;
use crate::backend::{
    AddressMode, Band, Direction, Image, Images, Layout, Queue, Route, Rows, Sampling,
};
use crate::{Error, ErrorKind, Result, ScalarType};

/// The limits of sm_80, by rank.
const LARGEST: [[usize; 3]; 3] = [[32768, 1, 1], [131072, 65536, 1], [16384; 3]];

struct CpuImage {
    machine: Arc<Machine>,
    address: u64,
    layout: Layout,
    objects: Mutex<Vec<u64>>,
}

impl Images for CpuBackend {
    fn largest_image(&self, rank: usize) -> Result<[usize; 3]> {
        Ok(LARGEST[rank - 1])
    }

    fn image(&self, layout: &Layout) -> Result<Box<dyn Image>> {
        let machine = self.0.machine().clone();
        let address = machine.allocate(layout.bytes());
        let address =
            address.ok_or_else(|| Error::new(ErrorKind::OutOfMemory, "the host refused"))?;
        machine.open(address, layout.bytes(), true);
        Ok(Box::new(CpuImage { machine, address, layout: *layout, objects: Mutex::default() }))
    }
}

impl Image for CpuImage {
    fn address(&self) -> u64 {
        self.address
    }

    fn object(&self, sampling: Option<&Sampling>) -> Result<u64> {
        let Layout { size, rank, format } = self.layout;
        let channel = match format.channel {
            ScalarType::U8 => Type::U8,
            ScalarType::I8 => Type::S8,
            ScalarType::U16 => Type::U16,
            ScalarType::I16 => Type::S16,
            ScalarType::U32 => Type::U32,
            ScalarType::I32 => Type::S32,
            ScalarType::F16 => Type::F16,
            _ => Type::F32,
        };
        let sampling = sampling.map(|sampling| cudrive_cpu::Sampling {
            is_linear: sampling.is_linear,
            normalized_coordinates: sampling.normalized_coordinates,
            normalized_values: sampling.normalized_values,
            edges: sampling.modes.map(|mode| match mode {
                AddressMode::Clamp => Edge::Clamp,
                AddressMode::Border => Edge::Border,
                AddressMode::Wrap => Edge::Wrap,
                AddressMode::Mirror => Edge::Mirror,
            }),
            border: sampling.border.map(|border| border.stored),
            ..Default::default()
        });
        let (address, size, channels) =
            (self.address, size.map(|size| size as u32), format.channels);
        let handle = self.machine.create_object(ImageObject {
            sampling,
            ..ImageObject::new(address, size, rank, channel, channels)
        });
        self.objects.lock().push(handle);
        Ok(handle)
    }

    unsafe fn copy(
        &self,
        queue: &dyn Queue,
        band: &Band,
        direction: Direction,
        address: u64,
    ) -> Result<()> {
        let (texels, size) = (self.layout.texels_of(band), self.layout.format.bytes());
        let own = self.address + (texels.start * size) as u64;
        let route = match direction {
            Direction::ToImage => Route::Within { to: own, from: address },
            Direction::FromImage => Route::Within { to: address, from: own },
        };
        // SAFETY: the caller keeps both ends valid until the copy has run, and a band lies in one piece here.
        unsafe { queue.copy(route, Rows::one(texels.len() * size)) }
    }
}

impl Drop for CpuImage {
    fn drop(&mut self) {
        if !crate::fork::in_child() {
            self.objects.get_mut().iter().for_each(|&handle| self.machine.destroy_object(handle));
            self.machine.free(self.address);
        }
    }
}
