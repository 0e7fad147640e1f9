//! Launches of kernels and of host functions, in every form.

use std::cell::RefCell;
use std::mem::ManuallyDrop;

use smallvec::SmallVec;

use super::function::named;
use crate::abi::structs::{Dim3, HostFunction, LaunchConfig, RuntimeLaunchConfig};
use crate::abi::{Bytes, Code, Handle, In, Out, Result, Value, ensure, entry_points};
use crate::stream::Stream;
use crate::work::{Arguments, Attributes, Launch, Shape, Work};

/// The most bytes of parameters that the oldest launch calls take.
const MAX_STAGED_BYTES: usize = 4096;

type Configuration = (Dim3, Dim3, usize, Handle<Stream>);

thread_local! {
    /// What `<<<...>>>` has said of the launches whose arguments are being evaluated. It has no
    /// destructor, since a program may launch after those have run.
    static PUSHED: RefCell<ManuallyDrop<SmallVec<[Configuration; 4]>>> = RefCell::default();
}

fn submit(
    function: u64,
    shape: Shape,
    arguments: Arguments<'_>,
    attributes: Attributes,
    stream: Handle<Stream>,
) -> Result {
    let stream = Stream::named(stream)?;
    let events =
        attributes.events().map(|it| Handle::from_raw(it).get()).collect::<Result<Vec<_>>>()?;
    stream.submit(Work::Launch(Launch::new(
        stream.context(),
        function,
        shape,
        arguments,
        attributes,
    )?))?;
    events.into_iter().try_for_each(|event| stream.record(event, false))
}

/// Writes some of the parameters that a function keeps for [`launch_grid_async`].
fn stage(function: u64, offset: i32, bytes: &[u8]) -> Result {
    let (function, offset) =
        (named(function)?, usize::try_from(offset).map_err(|_| Code::INVALID_VALUE)?);
    let (parameters, end) = (&mut function.staged.lock().parameters, offset + bytes.len());
    ensure(end <= MAX_STAGED_BYTES)?;
    parameters.resize(parameters.len().max(end), 0);
    parameters[offset..end].copy_from_slice(bytes);
    Ok(())
}

fn sizes<const N: usize>(sizes: [i32; N]) -> Result<[u32; N]> {
    ensure(sizes.iter().all(|&it| it > 0)).map(|()| sizes.map(|it| it as u32))
}

entry_points!(
    #[export(cuLaunchKernel; "_ptsz")]
    fn launch(
        function: u64,
        grid_x: u32,
        grid_y: u32,
        grid_z: u32,
        x: u32,
        y: u32,
        z: u32,
        shared_bytes: u32,
        stream: Handle<Stream>,
        each: In<Bytes>,
        extra: In<Value>,
    ) -> Result {
        let shape = Shape {
            grid: [grid_x, grid_y, grid_z],
            block: [x, y, z],
            shared_bytes: shared_bytes as usize,
        };
        submit(function, shape, Arguments::Pointers { each, extra }, Attributes::default(), stream)
    }

    #[export(cuLaunchCooperativeKernel; "_ptsz")]
    fn launch_cooperative(
        function: u64,
        grid_x: u32,
        grid_y: u32,
        grid_z: u32,
        x: u32,
        y: u32,
        z: u32,
        shared_bytes: u32,
        stream: Handle<Stream>,
        each: In<Bytes>,
    ) -> Result {
        let shape = Shape {
            grid: [grid_x, grid_y, grid_z],
            block: [x, y, z],
            shared_bytes: shared_bytes as usize,
        };
        submit(function, shape, Arguments::each(each), Attributes::cooperative(), stream)
    }

    #[export(cuLaunchKernelEx; "_ptsz")]
    fn launch_configured(
        config: In<LaunchConfig>,
        function: u64,
        each: In<Bytes>,
        extra: In<Value>,
    ) -> Result {
        let it = config.get()?;
        let (grid, block) =
            ([it.grid_x, it.grid_y, it.grid_z], [it.block_x, it.block_y, it.block_z]);
        let shape = Shape { grid, block, shared_bytes: it.shared_bytes as usize };
        let attributes = Attributes::of(it.attributes, it.attribute_count)?;
        submit(
            function,
            shape,
            Arguments::Pointers { each, extra },
            attributes,
            Handle::from_raw(it.stream),
        )
    }

    #[export(cudaLaunchKernel, __cudaLaunchKernel; "_ptsz")]
    fn runtime_launch(
        function: u64,
        grid: Dim3,
        block: Dim3,
        each: In<Bytes>,
        shared_bytes: usize,
        stream: Handle<Stream>,
    ) -> Result {
        let shape = Shape { grid: grid.into(), block: block.into(), shared_bytes };
        submit(function, shape, Arguments::each(each), Attributes::default(), stream)
    }

    #[export(cudaLaunchCooperativeKernel; "_ptsz")]
    fn runtime_launch_cooperative(
        function: u64,
        grid: Dim3,
        block: Dim3,
        each: In<Bytes>,
        shared_bytes: usize,
        stream: Handle<Stream>,
    ) -> Result {
        let shape = Shape { grid: grid.into(), block: block.into(), shared_bytes };
        submit(function, shape, Arguments::each(each), Attributes::cooperative(), stream)
    }

    #[export(cudaLaunchKernelExC; "_ptsz")]
    fn runtime_launch_configured(
        config: In<RuntimeLaunchConfig>,
        function: u64,
        each: In<Bytes>,
    ) -> Result {
        let it = config.get()?;
        let shape =
            Shape { grid: it.grid.into(), block: it.block.into(), shared_bytes: it.shared_bytes };
        let attributes = Attributes::of(it.attributes, it.attribute_count)?;
        submit(function, shape, Arguments::each(each), attributes, Handle::from_raw(it.stream))
    }

    #[export(__cudaPushCallConfiguration)]
    fn push_configuration(
        grid: Dim3,
        block: Dim3,
        shared_bytes: usize,
        stream: Handle<Stream>,
    ) -> Result {
        PUSHED.with_borrow_mut(|pushed| pushed.push((grid, block, shared_bytes, stream)));
        Ok(())
    }

    #[export(__cudaPopCallConfiguration)]
    fn pop_configuration(
        grid: Out<Dim3>,
        block: Out<Dim3>,
        shared_bytes: Out<usize>,
        stream: Out<Handle<Stream>>,
    ) -> Result {
        let popped =
            PUSHED.with_borrow_mut(|pushed| pushed.pop()).ok_or(Code::MISSING_CONFIGURATION)?;
        grid.set(popped.0)
            .and(block.set(popped.1))
            .and(shared_bytes.set(popped.2))
            .and(stream.set(popped.3))
    }

    #[export(cuLaunchHostFunc, cudaLaunchHostFunc; "_ptsz")]
    fn launch_on_host(stream: Handle<Stream>, function: HostFunction, data: u64) -> Result {
        Stream::named(stream)?.submit(Work::Host(function.ok_or(Code::INVALID_VALUE)?, data))
    }

    #[export(cuFuncSetBlockShape)]
    fn set_block(function: u64, x: i32, y: i32, z: i32) -> Result {
        named(function)?.staged.lock().block = sizes([x, y, z])?;
        Ok(())
    }

    #[export(cuFuncSetSharedSize)]
    fn set_shared_bytes(function: u64, bytes: u32) -> Result {
        named(function)?.staged.lock().shared_bytes = bytes;
        Ok(())
    }

    #[export(cuParamSetSize)]
    fn set_parameter_bytes(function: u64, bytes: u32) -> Result {
        ensure(bytes as usize <= MAX_STAGED_BYTES)?;
        named(function)?.staged.lock().parameters.resize(bytes as usize, 0);
        Ok(())
    }

    #[export(cuParamSeti)]
    fn set_integer(function: u64, offset: i32, value: u32) -> Result {
        stage(function, offset, &value.to_ne_bytes())
    }

    #[export(cuParamSetf)]
    fn set_float(function: u64, offset: i32, value: f32) -> Result {
        stage(function, offset, &value.to_ne_bytes())
    }

    #[export(cuParamSetv)]
    fn set_bytes(function: u64, offset: i32, value: Bytes, bytes: u32) -> Result {
        stage(function, offset, if bytes == 0 { &[] } else { value.first(bytes as usize)? })
    }

    #[export(cuLaunchGridAsync)]
    fn launch_grid_async(function: u64, width: i32, height: i32, stream: Handle<Stream>) -> Result {
        let staged = named(function)?.staged.lock().clone();
        let shape = Shape {
            grid: sizes([width, height, 1])?,
            block: staged.block,
            shared_bytes: staged.shared_bytes as usize,
        };
        submit(
            function,
            shape,
            Arguments::Packed(&staged.parameters),
            Attributes::default(),
            stream,
        )
    }

    #[export(cuLaunchGrid)]
    fn launch_grid(function: u64, width: i32, height: i32) -> Result {
        launch_grid_async(function, width, height, Handle::NULL)
    }

    #[export(cuLaunch)]
    fn launch_one_block(function: u64) -> Result {
        launch_grid(function, 1, 1)
    }
);
