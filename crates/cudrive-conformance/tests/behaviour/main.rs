//! What the CPU device does with kernels that are wrong, never end, are too large or launch others.

mod checking;
mod compilers;
mod faults;
mod global_races;
mod limits;
mod mutation;
mod nested;
mod objects;
mod products;
mod progress;
mod rarities;
mod rig;

fn main() -> std::process::ExitCode {
    cudrive_testkit::run([
        checking::cases(),
        compilers::cases(),
        faults::cases(),
        global_races::cases(),
        limits::cases(),
        mutation::cases(),
        nested::cases(),
        objects::cases(),
        products::cases(),
        progress::cases(),
        rarities::cases(),
    ])
}
