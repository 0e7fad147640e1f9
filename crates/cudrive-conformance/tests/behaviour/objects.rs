//! What only the C interface makes: layered, cube and mipmapped images, textures over buffers, and the
//! handles of conditional nodes. These tests use the CPU device's own crate.

use std::sync::Arc;
use std::sync::atomic::AtomicBool;

use cudrive::{Device, Source};
use cudrive_cpu::scalar::Type;
use cudrive_cpu::{
    Backing, Edge, Export, Fault, ImageObject, Kernel, Launch, Machine, Mipmapping, Sampling,
    Settings,
};
use cudrive_testkit::{Case, Outcome, cases};

const READ: &str = include_str!("../../textures/read.cu");
const RECORDED: &str = include_str!("../../recorded/textures.txt");
const OBJECTS: &str = include_str!("kernels/objects.cu");

/// The values of `Geometry`, `Form` and `Content` in `textures/` that matter here.
const BUFFER: u32 = 0;
const D2: u32 = 2;
const CUBE: u32 = 6;
const GRADIENT: u32 = 2;
const FIRST_SURFACE: u32 = 6;
const LEVELS: u32 = 1;
const BYTES: u32 = 2;

pub fn cases() -> Vec<Case> {
    cases! {
        host: textures_read_as_on_an_h100, surfaces_write_their_own_layer, the_wrong_geometry_is_a_fault,
            kernels_set_conditions;
    }
}

/// A machine that checks, with the kernels of one source.
struct Rig {
    machine: Arc<Machine>,
    module: Arc<cudrive_cpu::Module>,
}

impl Rig {
    fn new(source: &str) -> Outcome<Rig> {
        let program = Device::cpu().open()?.compile_program(&Source::new(source))?;
        let ptx = cudrive_ptx::parse(program.ptx().expect("the CPU device's programs are PTX"))?;
        let machine = Machine::new(Settings { check: true, workers: 1, ..Settings::default() });
        Ok(Rig { module: machine.load(&[Arc::new(ptx)])?, machine })
    }

    fn allocate(&self, bytes: usize) -> u64 {
        let address = self.machine.allocate(bytes).expect("it is small");
        self.machine.open(address, bytes, true);
        address
    }

    fn run(&self, name: &str, threads: usize, params: &[u64]) -> Result<(), Box<Fault>> {
        let kernel: Arc<Kernel> = self.module.kernel(name).expect("the source has it");
        let params: Vec<u8> = params.iter().flat_map(|word| word.to_le_bytes()).collect();
        let launch = Launch {
            grid: [1; 3],
            block: [threads as u32, 1, 1],
            shared_bytes: 0,
            cooperative: false,
            params: &params,
            buffers: &[],
            exports: &[Export { address: 0, bytes: usize::MAX, writable: true }],
            timeout: None,
            stop: &AtomicBool::new(false),
            name,
        };
        kernel.run(&self.machine.snapshot(), &launch)
    }

    /// Gives an image memory, and the texels that `record.cu` gives it.
    fn fill(&self, mut image: ImageObject, content: u32) -> ImageObject {
        image.address = self.allocate(image.bytes() as usize);
        for level in 0..image.levels {
            let own = image.level(level);
            let texel = |index| match content {
                LEVELS => (256.0 * level as f32).to_bits(),
                BYTES => mix(level << 20 | index),
                _ => ((mix(level << 20 | index) % 4096) as f32).to_bits(),
            };
            write(own.address, &Vec::from_iter((0..own.bytes() as u32 / 4).map(texel)));
        }
        image
    }
}

fn mix(x: u32) -> u32 {
    let round = |x: u32| (x ^ x >> 16).wrapping_mul(0x45d_9f3b);
    let x = round(round(x));
    x ^ x >> 16
}

fn write<T: Copy>(address: u64, values: &[T]) {
    // SAFETY: each test passes an address that it has allocated with room for the values.
    unsafe { (address as *mut T).copy_from_nonoverlapping(values.as_ptr(), values.len()) }
}

fn read(address: u64, count: usize) -> Vec<f32> {
    // SAFETY: each test passes an address that it has allocated, and on which no kernel is running.
    unsafe { std::slice::from_raw_parts(address as *const f32, count) }.to_vec()
}

fn numbers(text: &str) -> Vec<f32> {
    text.split_whitespace().map(|word| word.parse().expect("a number")).collect()
}

/// The object that a heading of the recording describes, its texels, and the geometry and form of its
/// reads.
fn described(fields: &[f32]) -> (ImageObject, u32, [u32; 2]) {
    let whole: [u32; 16] = std::array::from_fn(|index| fields[index] as u32);
    let [geometry, form, width, height, depth, layers, levels, pitch, content, rest @ ..] = whole;
    let [linear, normalized, edge, srgb, seamless, blends_levels, _] = rest;
    let sampling = Sampling {
        is_linear: linear != 0,
        normalized_coordinates: normalized != 0,
        normalized_values: content == BYTES,
        edges: [[Edge::Wrap, Edge::Clamp, Edge::Mirror, Edge::Border][edge as usize]; 3],
        border: [0; 4],
        is_srgb: srgb != 0,
        is_seamless: seamless != 0,
        mipmapping: Mipmapping {
            is_linear: blends_levels != 0,
            bias: fields[16],
            min_level: fields[17],
            max_level: fields[18],
        },
    };
    let backing = match (geometry, pitch) {
        (BUFFER, _) => Backing::Linear,
        (_, 0) => Backing::Array,
        _ => Backing::Pitched(pitch.into()),
    };
    let (channel, channels) = if content == BYTES { (Type::U8, 4) } else { (Type::F32, 1) };
    let size = [width, height, depth];
    let rank = size.iter().filter(|&&size| size != 0).count();
    let image = ImageObject {
        layers,
        is_cube: geometry >= CUBE,
        levels,
        backing,
        sampling: (form < FIRST_SURFACE).then_some(sampling),
        ..ImageObject::new(0, size.map(|size| size.max(1)), rank, channel, channels)
    };
    (image, content, [geometry, form])
}

fn textures_read_as_on_an_h100() -> Outcome {
    let (rig, mut wrong) = (Rig::new(READ)?, Vec::new());
    for part in RECORDED.split("# ").skip(1) {
        let (heading, lines) = part.split_once('\n').expect("reads follow");
        let (image, content, [geometry, form]) =
            described(&numbers(heading.split_once(' ').expect("a name").1));
        let object = rig.machine.create_object(rig.fill(image, content));
        let lines: Vec<_> = lines.lines().filter_map(|line| line.split_once(" = ")).collect();
        let (reads, out) = (rig.allocate(44 * lines.len()), rig.allocate(16 * lines.len()));
        for (at, (operands, _)) in (reads..).step_by(44).zip(&lines) {
            write(at, &numbers(operands));
        }
        let last = u64::from(geometry) | u64::from(form) << 32;
        if let Err(fault) = rig.run("read_all", lines.len(), &[out, reads, object, last]) {
            wrong.push(format!("{heading}: {fault}"));
            continue;
        }
        // For gradients, each level's texels are 256 more than those of the one before.
        let tolerance = match form {
            GRADIENT if geometry >= CUBE => 128.0,
            GRADIENT => 2.0,
            _ if image.sampling.is_some_and(|sampling| sampling.is_srgb) => 0.008,
            _ => 0.0,
        };
        for ((operands, results), got) in lines.iter().zip(read(out, 4 * lines.len()).chunks(4)) {
            if numbers(results)
                .iter()
                .zip(got)
                .any(|(recorded, got)| (recorded - got).abs() > tolerance)
            {
                wrong.push(format!("{heading}: {operands} gave {got:?}, not {results}"));
            }
        }
    }
    assert!(wrong.is_empty(), "{} differ:\n{}", wrong.len(), wrong.join("\n"));
    Ok(())
}

fn assert_fault(outcome: Result<(), Box<Fault>>, words: &str) {
    let report = outcome.expect_err(words).to_string();
    assert!(report.contains(words), "{report}");
}

fn surfaces_write_their_own_layer() -> Outcome {
    let rig = Rig::new(OBJECTS)?;
    let square = ImageObject::new(0, [4, 4, 1], 2, Type::F32, 1);
    let layered = rig.fill(ImageObject { layers: 3, levels: 2, ..square }, LEVELS).level(1);
    let cube = rig.fill(ImageObject { is_cube: true, ..square }, LEVELS);
    let [layers, faces] = [layered, cube].map(|image| rig.machine.create_object(image));
    rig.run("mark_layers", 3, &[layers])?;
    let marked = [0.0, 1.0, 2.0].map(|layer| [256.0, 256.0, 256.0, layer]);
    assert_eq!(read(layered.address, 12), marked.as_flattened());
    rig.run("mark_layers", 6, &[faces])?;
    assert_eq!(read(cube.address, 96)[5 * 16 + 5], 5.0);
    assert_fault(rig.run("mark_layers", 4, &[layers]), "wrote outside a surface: layer 3, of 3");
    assert_fault(rig.run("mark_layers", 7, &[faces]), "wrote outside a surface: face 6, of 6");
    Ok(())
}

fn the_wrong_geometry_is_a_fault() -> Outcome {
    let (rig, sampling) = (Rig::new(READ)?, Some(Sampling::default()));
    let square = ImageObject { sampling, ..ImageObject::new(0, [4, 4, 1], 2, Type::F32, 1) };
    let line = ImageObject { size: [4, 1, 1], rank: 1, ..square };
    let table = [
        (square, CUBE, "used a 2-D texture of 4 × 4 as a cube one"),
        (
            ImageObject { layers: 2, ..square },
            D2,
            "used a layered 2-D texture of 4 × 4 as a 2-D one",
        ),
        (ImageObject { backing: Backing::Linear, ..line }, 1, "tex1Dfetch does"),
        (line, BUFFER, "tex1D does"),
    ];
    for (image, geometry, words) in table {
        let object = rig.machine.create_object(rig.fill(image, LEVELS));
        let params = [rig.allocate(16), rig.allocate(44), object, geometry.into()];
        assert_fault(rig.run("read_all", 1, &params), words);
    }
    Ok(())
}

fn kernels_set_conditions() -> Outcome {
    let rig = Rig::new(OBJECTS)?;
    let (condition, other) = (rig.machine.create_condition(1), rig.machine.create_condition(2));
    let handle = condition.handle();
    rig.run("set_condition", 1, &[handle, 7])?;
    assert_eq!([condition.get(), other.get()], [7, 2]);
    condition.set(0);
    assert_eq!(condition.get(), 0);
    drop(condition);
    assert_fault(rig.run("set_condition", 1, &[handle, 7]), "whose graph is gone");
    assert_fault(rig.run("set_condition", 1, &[0, 7]), "used 0x0, which is no such handle");
    Ok(())
}
