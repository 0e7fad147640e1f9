//! Types that derive `CppType`, against the structs of sources that are compiled at run time.

use cudrive::{
    ArgList, Complex, Context, CppType, DeviceVec, ErrorKind, Grid, Module, Pod, Program, Result,
    Source, Zeroable, f16,
};
use cudrive_testkit::{Case, Outcome, cases, refused};

pub fn cases() -> Vec<Case> {
    cases! {
        each: a_struct_is_checked_wherever_it_goes, rust_can_declare_a_struct;
        cpu: each_field_is_compared, names_are_compared, two_structs_of_one_name_do_not_compile,
            the_layout_is_shipped_with_the_code;
    }
}

macro_rules! structs {
    ($($(#[$more:meta])* $name:ident { $($fields:tt)* })*) => {$(
        #[derive(Clone, Copy, Pod, Zeroable, CppType)]
        #[repr(C)]
        $(#[$more])*
        struct $name { $($fields)* }
    )*};
}

structs! {
    Right { dt: f32, n: i32 }
    Swapped { n: i32, dt: f32 }
}

const PARAMS: &str = "#include <cudrive/vec.cuh>
    struct Params { float dt; int n; };
    __constant__ Params current;
    extern \"C\" __global__ void by_value(Params params) {}
    __global__ void by_pointer(const Params* params) {}
    __global__ void in_vector(cudrive::Vec<Params> params) {}";

fn launch(module: &Module, name: &str, args: impl ArgList) -> Result<()> {
    // SAFETY: a grid without blocks runs nothing.
    unsafe { module.context().stream()?.launch(&module.kernel(name)?, Grid::new(0, 1), args) }
}

#[track_caller]
fn assert_differs(outcome: Result<()>, words: &str) {
    refused(outcome, ErrorKind::ArgumentMismatch, &["argument 1 of", words]);
}

fn a_struct_is_checked_wherever_it_goes(context: &Context) -> Outcome {
    let (module, stream) = (context.compile(&Source::new(PARAMS))?, context.stream()?);
    let words = "the Rust type `Swapped` does not match the C++ struct `Params`: \
                 `dt` is at offset 0 in C++, and `dt` is at offset 4 in Rust";
    // A match is remembered, and must not let the next type through.
    launch(&module, "by_value", (Right::zeroed(),))?;
    assert_differs(launch(&module, "by_value", (Swapped::zeroed(),)), words);
    assert_differs(
        launch(&module, "by_value", (&cudrive::graph::Parameter::new(Swapped::zeroed()),)),
        words,
    );
    launch(&module, "by_pointer", (&stream.zeros::<Right>(1)?,))?;
    assert_differs(launch(&module, "by_pointer", (&stream.zeros::<Swapped>(1)?,)), words);
    launch(&module, "in_vector", (&DeviceVec::<Right>::with_capacity(&stream, 1)?,))?;
    assert_differs(
        launch(&module, "in_vector", (&DeviceVec::<Swapped>::with_capacity(&stream, 1)?,)),
        words,
    );
    assert_eq!(module.variable::<Right>("current")?.len(), 1);
    refused(module.variable::<Swapped>("current"), ErrorKind::InvalidInput, &[words]);

    // What does not derive it is taken at its word.
    launch(&module, "by_value", ([0_u32; 2],))?;
    launch(&module, "by_pointer", (&stream.zeros::<u8>(8)?,))?;

    let alone = context
        .compile(&Source::new("struct Params { float dt; int n; }; __device__ Params current;"))?;
    refused(alone.variable::<Swapped>("current"), ErrorKind::InvalidInput, &[words]);
    Ok(())
}

fn each_field_is_compared(context: &Context) -> Outcome {
    let source = "#include <cuda_fp16.h>
        struct Base { char tag; };
        enum Mode : short { On };
        struct Pair { float low, high; };
        template <class T> class Whole : Base {
            bool is_on; Mode mode; __half gain; T* next; float4 colour; Pair ranges[3]; T grid[2][2];
            int bits : 3; union { int i; float f; };
        };
        struct Limits { float timeStep, maxSpeed; };
        #pragma pack(1)
        struct Packed { char tag; int n; };
        #pragma pack()
        __global__ void whole(const Whole<unsigned>* it) { static_assert(sizeof(*it) == 80, \"\"); }
        __global__ void limits(Limits* it) { it->timeStep = 0; }
        __global__ void packed(Packed* it) { it->n = 0; }";
    structs! {
        Pair { low: f32, high: f32 }
        Backwards { high: f32, low: f32 }
        Renamed { first: f32, second: f32 }
        Mistyped { first: f32, second: i32 }
        Limits { max_speed: f32, time_step: f32 }
        Long { time_step: f32, max_speed: f32, more: f32 }
        Short { time_step: f32 }
        Aligned { tag: u8, padding: [u8; 3], value: i32 }
        #[repr(packed)] Packed { tag: u8, n: i32 }
    }
    let (module, stream) = (context.compile(&Source::new(source))?, context.stream()?);
    macro_rules! whole {
        ($gain:ty, $pair:ty, $cell:ty) => {{
            structs!(Whole {
                tag: u8,
                is_on: u8,
                mode: i16,
                gain: $gain,
                padding: u16,
                next: u64,
                colour: [f32; 4],
                ranges: [$pair; 3],
                grid: [$cell; 4],
                bits: u32,
                either: f32,
            });
            launch(&module, "whole", (&stream.zeros::<Whole>(1)?,))
        }};
    }
    whole!(f16, Pair, u32)?;
    whole!(f16, Renamed, u32)?;
    whole!(f16, Complex<f32>, u32)?;
    assert_differs(
        whole!(u16, Pair, u32),
        "at offset 4, C++ has `gain` (f16), and Rust has `gain` (u16)",
    );
    assert_differs(
        whole!(f16, Pair, i32),
        "at offset 56, C++ has `grid` (u32), and Rust has `grid` (i32)",
    );
    assert_differs(
        whole!(f16, Backwards, u32),
        "`ranges[0].low` is at offset 32 in C++, and `low` is at offset 36",
    );
    assert_differs(
        whole!(f16, Mistyped, u32),
        "C++ has `ranges[0].high` (f32), and Rust has `second` (i32)",
    );

    assert_differs(
        launch(&module, "limits", (&stream.zeros::<Limits>(1)?,)),
        "`timeStep` is at offset 0",
    );
    assert_differs(
        launch(&module, "limits", (&stream.zeros::<Long>(1)?,)),
        "it has 12 bytes, and the struct has 8",
    );
    assert_differs(launch(&module, "limits", (&stream.zeros::<Short>(1)?,)), "Rust has no field");
    launch(&module, "packed", (&stream.zeros::<Packed>(1)?,))?;
    assert_differs(
        launch(&module, "packed", (&stream.zeros::<Aligned>(1)?,)),
        "at offset 1, C++ has `n` (i32)",
    );
    Ok(())
}

/// In each pair, the numbers have the right types at the right offsets.
fn names_are_compared(context: &Context) -> Outcome {
    let source = "struct Base { float low, high; };
        struct Derived : Base { float step; };
        struct Hiding : Base { float low; };
        struct Sizes { int M, N, n; };
        struct Motion { float position[4], speed[3]; };
        struct Tagged { union { int i; float f; } value; int tag; };
        struct Point { float4 position; char on; int id, pad; };
        __global__ void derived(Derived) {}
        __global__ void hiding(Hiding) {}
        __global__ void sizes(Sizes) {}
        __global__ void motion(Motion) {}
        __global__ void tagged(Tagged) {}
        __global__ void point(Point) {}";
    let module = context.compile(&Source::new(source))?;
    macro_rules! pass {
        ($kernel:literal, $($fields:tt)*) => {{
            structs!(It { $($fields)* });
            launch(&module, $kernel, (It::zeroed(),))
        }};
    }
    pass!("derived", low: f32, high: f32, step: f32)?;
    assert_differs(pass!("derived", high: f32, low: f32, step: f32), "`low` is at offset 0 in C++");
    pass!("hiding", inherited_low: f32, high: f32, low: f32)?;
    pass!("sizes", m: i32, columns: i32, n: i32)?;
    assert_differs(pass!("sizes", columns: i32, m: i32, n: i32), "`M` is at offset 0 in C++");
    pass!("motion", position: [f32; 3], w: f32, speed: [f32; 3])?;
    assert_differs(
        pass!("motion", position: [f32; 3], speed: [f32; 4]),
        "`speed` is at offset 16 in C++, and `speed` is at offset 12",
    );
    pass!("tagged", value: f32, tag: i32)?;
    assert_differs(pass!("tagged", kind: i32, value: i32), "`value` is at offset 0 in C++");
    pass!("point", position: [f32; 3], w: f32, on: u8, _pad: [u8; 3], id: i32, pad: i32, pad_: i32)
        .map_err(Into::into)
}

fn two_structs_of_one_name_do_not_compile(context: &Context) -> Outcome {
    structs!(Right { n: i32, dt: f32 });
    let both = self::Right::cpp_header() + &Right::cpp_header();
    refused(context.compile(&Source::new(both)), ErrorKind::Compile, &["Right", "already"]);
    Ok(())
}

fn the_layout_is_shipped_with_the_code(context: &Context) -> Outcome {
    // A `main` sends the source to nvcc.
    for text in [PARAMS.into(), format!("{PARAMS}\nint main() {{}}")] {
        let program = context.compile_program(&Source::new(text).line_info(true))?;
        let module = context.load(&Program::from_ptx(program.ptx().unwrap())?)?;
        launch(&module, "by_value", (Right::zeroed(),))?;
        assert_differs(launch(&module, "by_value", (Swapped::zeroed(),)), "`dt` is at offset 0");
    }
    Ok(())
}

fn rust_can_declare_a_struct(context: &Context) -> Outcome {
    #[derive(Clone, Copy, bytemuck::NoUninit, CppType)]
    #[repr(u8)]
    enum Mode {
        On = 3,
    }
    #[derive(Clone, Copy, Pod, Zeroable, CppType)]
    #[repr(C, packed)]
    struct Tagged(u8, u32);
    #[derive(Clone, Copy, bytemuck::NoUninit, CppType)]
    #[repr(C, align(16))]
    struct Settings {
        steps: [Right; 2],
        r#type: Complex<f32>,
        tagged: Tagged,
        default: Mode,
        gain: f16,
    }
    let text = "#include \"right.cuh\"\n#include \"settings.cuh\"\n
        static_assert(alignof(Settings) == 16, \"\");
        __global__ void sum(Settings s, float* out) {
            *out = s.steps[1].n + s.type[1] + s.tagged._1 + s.default_ + (float)s.gain;
        }";
    let source = Source::new(text)
        .header("right.cuh", Right::cpp_header())
        .header("settings.cuh", Settings::cpp_header());
    let (sum, stream) = (context.compile(&source)?.kernel("sum")?, context.stream()?);
    let settings = Settings {
        steps: [Right::zeroed(), Right { dt: 0.0, n: 1000 }],
        r#type: Complex::new(0.0, 200.0),
        tagged: Tagged(0, 40),
        default: Mode::On,
        gain: f16::from_f32(0.5),
    };
    let mut out = stream.zeros::<f32>(1)?;
    // SAFETY: the kernel writes one element.
    unsafe { stream.launch(&sum, Grid::new(1, 1), (settings, &mut out)) }?;
    assert_eq!(stream.download(&out)?, [1243.5]);
    Ok(())
}
