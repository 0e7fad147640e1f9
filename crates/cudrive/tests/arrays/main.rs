//! Arrays, device vectors, graphs and BLAS, on each device present.

mod blas;
mod blas_order;
mod blas_use;
mod complex;
mod custom;
mod elementwise;
mod files;
mod fixtures;
mod folds;
mod graphs;
mod in_kernel;
mod integer_folds;
mod large;
mod long_expressions;
mod random;
mod receipts;
mod vectors;
mod views;

fn main() -> std::process::ExitCode {
    cudrive_testkit::run([
        blas::cases(),
        blas_order::cases(),
        blas_use::cases(),
        complex::cases(),
        custom::cases(),
        elementwise::cases(),
        files::cases(),
        folds::cases(),
        graphs::cases(),
        in_kernel::cases(),
        integer_folds::cases(),
        large::cases(),
        long_expressions::cases(),
        random::cases(),
        receipts::cases(),
        vectors::cases(),
        views::cases(),
    ])
}
