//! Compiles one file of kernels, and reads another that is PTX already.

use cudrive_build::Kernels;

fn main() {
    Kernels::from_file("kernels/physics.cu").instantiate("scale<float>").generate();
    Kernels::from_file("kernels/vec_add.ptx").generate();
}
