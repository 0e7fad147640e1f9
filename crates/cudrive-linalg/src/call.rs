//! What to do, and on which memory.

#![allow(missing_docs, reason = "the fields have the names that BLAS gives them")]

/// The type of the elements.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Kind {
    F32,
    F64,
    C32,
    C64,
    /// These two are for [`Routine::Gemm`] alone, which then takes `f32` factors.
    F16,
    Bf16,
}

impl Kind {
    /// The bytes of an element.
    pub fn size(self) -> usize {
        match self {
            Self::F16 | Self::Bf16 => 2,
            Self::F32 => 4,
            Self::F64 | Self::C32 => 8,
            Self::C64 => 16,
        }
    }

    pub fn is_complex(self) -> bool {
        matches!(self, Self::C32 | Self::C64)
    }
}

/// `len` elements, `step` apart. Neither is 0.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Vector {
    pub address: u64,
    pub len: usize,
    pub step: usize,
}

/// Columns that start `pitch` elements apart, which is at least `rows` and at least 1.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Matrix {
    pub address: u64,
    pub rows: usize,
    pub columns: usize,
    pub pitch: usize,
}

impl From<Vector> for Matrix {
    /// As one row.
    fn from(Vector { address, len, step }: Vector) -> Self {
        Self { address, rows: 1, columns: len, pitch: step }
    }
}

/// The numbers are those of `cublasOperation_t`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Op {
    AsStored = 0,
    Transpose = 1,
    Adjoint = 2,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Operand {
    pub stored: Matrix,
    pub op: Op,
}

impl Operand {
    /// Its columns once the operation is applied.
    pub fn columns(&self) -> usize {
        if self.op == Op::AsStored { self.stored.columns } else { self.stored.rows }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Triangular {
    pub a: Operand,
    /// Of the matrix as it is stored.
    pub is_lower: bool,
    pub has_unit_diagonal: bool,
}

/// Both factors of a call are in the same place.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Factor {
    /// The value's bytes, and then zeros.
    Host([u64; 2]),
    Device(u64),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Batch {
    pub count: usize,
    /// How many elements apart the matrices of A, B and C lie.
    pub strides: [usize; 3],
}

/// No output is empty, and none shares an element with an input. `result`, `pivots` and `info` are
/// addresses.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Routine {
    Axpy {
        alpha: Factor,
        x: Vector,
        y: Vector,
    },
    Scal {
        alpha: Factor,
        x: Vector,
    },
    Dot {
        conjugates: bool,
        x: Vector,
        y: Vector,
        result: u64,
    },
    Nrm2 {
        x: Vector,
        result: u64,
    },
    Asum {
        x: Vector,
        result: u64,
    },
    /// The result has 64 bits, and counts from 1.
    Iamax {
        x: Vector,
        result: u64,
    },
    Gemv {
        alpha: Factor,
        a: Operand,
        x: Vector,
        beta: Factor,
        y: Vector,
    },
    Ger {
        conjugates: bool,
        alpha: Factor,
        x: Vector,
        y: Vector,
        a: Matrix,
    },
    Trsv {
        a: Triangular,
        x: Vector,
    },
    Gemm {
        alpha: Factor,
        a: Operand,
        b: Operand,
        beta: Factor,
        c: Matrix,
        batch: Batch,
    },
    /// If it is Hermitian, the elements are complex and the factors are real.
    Syrk {
        is_hermitian: bool,
        is_lower: bool,
        alpha: Factor,
        a: Operand,
        beta: Factor,
        c: Matrix,
    },
    Trsm {
        is_left: bool,
        alpha: Factor,
        a: Triangular,
        b: Matrix,
    },
    /// `info` gets an `i32`: 0, or the order of the first minor that is not positive definite.
    Cholesky {
        is_lower: bool,
        a: Matrix,
        info: u64,
    },
    /// It spoils `a`, and an `i64` for each row at `pivots`. `info` has room for two `i32`, and the
    /// first gets 0, or the number of the first pivot that is zero.
    Solve {
        a: Matrix,
        b: Matrix,
        pivots: u64,
        info: u64,
    },
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Call {
    pub kind: Kind,
    pub routine: Routine,
}

impl Call {
    /// The address and the bytes of each span that holds a result.
    pub fn results(&self) -> Vec<(u64, usize)> {
        use Routine::*;
        let size = self.kind.size();
        let span = |it: Matrix, more: usize| {
            (it.address, ((it.columns - 1) * it.pitch + it.rows + more) * size)
        };
        match self.routine {
            Axpy { y: it, .. } | Scal { x: it, .. } | Gemv { y: it, .. } | Trsv { x: it, .. } => {
                vec![(it.address, ((it.len - 1) * it.step + 1) * size)]
            }
            Dot { result, .. } => vec![(result, size)],
            Nrm2 { result, .. } | Asum { result, .. } => {
                vec![(result, size >> u8::from(self.kind.is_complex()))]
            }
            Iamax { result, .. } => vec![(result, 8)],
            Ger { a: it, .. } | Syrk { c: it, .. } | Trsm { b: it, .. } => vec![span(it, 0)],
            Gemm { c, batch, .. } => vec![span(c, (batch.count - 1) * batch.strides[2])],
            Cholesky { a: it, info, .. } | Solve { b: it, info, .. } => {
                vec![span(it, 0), (info, 4)]
            }
        }
    }
}
