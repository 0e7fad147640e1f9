//! Buffers: what kernels write is what OpenGL reads and draws, and the other way round.

use std::{mem, thread};

use cudrive::array::{ArrayView, ArrayViewMut};
use cudrive::gl;
use cudrive::{Context, ErrorKind};
use cudrive_testkit::{Case, Outcome, cases, refused};
use glow::HasContext;

use crate::rig::{RGBA8, Rig, both_ways};

pub fn cases() -> Vec<Case> {
    cases! {
        each: it_copies_unless_the_device_drives_gl, writes_pass_both_ways, gl_draws_what_a_kernel_wrote,
            hints_and_groups, arrays_work_on_mappings, unmapping_waits_for_every_stream, immutable_storage_is_written,
            a_forgotten_mapping_is_finished, graphs_cannot_outlive_a_mapping,
            contents_that_escape_are_dead, a_registration_moves_between_threads,
            unmapping_reports_an_overflow, no_graph_is_made_of_a_mapping_that_has_ended;
        cpu: unmapping_leaves_a_fault_to_be_reported;
    }
}

fn it_copies_unless_the_device_drives_gl(context: &Context) -> Outcome {
    let rig = Rig::new(context)?;
    let is_nvidia = unsafe { rig.gl.get_parameter_string(glow::VENDOR) }.contains("NVIDIA");
    let (driver, registered) = (rig.interop.device()?, rig.registered(&[0_u8])?.1);
    assert_eq!(driver.is_some(), is_nvidia);
    assert_eq!(
        registered.copies(),
        driver != Some(context.device()),
        "{:?}",
        registered.copy_reason()
    );
    assert!(
        context.device().is_gpu() || registered.copy_reason().unwrap().contains("the CPU device")
    );
    if std::env::var_os("CUDRIVE_DEVICE").is_none() {
        assert_eq!(
            rig.interop.open_context()?.device(),
            driver.unwrap_or(cudrive::Device::preferred()?)
        );
    }
    Ok(())
}

fn writes_pass_both_ways(context: &Context) -> Outcome {
    both_ways(context, |rig| {
        let (buffer, mut registered) = rig.registered(&[1.0_f32, 2.0, 3.0])?;
        let tens = rig.stream.full(3, 10.0_f32)?;
        for first in [1.0, 100.0] {
            unsafe {
                rig.gl.buffer_sub_data_u8_slice(glow::ARRAY_BUFFER, 0, &f32::to_le_bytes(first))
            };
            let mut mapped = gl::map(&rig.stream, &mut registered)?;
            assert_eq!((mapped.len(), rig.stream.download(&mapped)?[0]), (3, first));
            rig.run("add", [3, 1, 1], (&tens, &mut mapped))?;
            rig.stream.fill(mapped.slice_mut(2..)?, -first)?;
            drop(mapped);
            assert_eq!(
                rig.read_buffer::<f32>(buffer),
                [first + 10.0, if first == 1.0 { 12.0 } else { 22.0 }, -first]
            );
        }
        // New storage of the same size is how programs stream vertices.
        rig.set_buffer(buffer, &[7.0_f32; 3]);
        rig.run("add", [3, 1, 1], (&tens, &mut gl::map(&rig.stream, &mut registered)?))?;
        assert_eq!(rig.read_buffer::<f32>(buffer), [17.0; 3]);
        Ok(())
    })
}

fn gl_draws_what_a_kernel_wrote(context: &Context) -> Outcome {
    const SHADERS: [(u32, &str); 2] = [
        (
            glow::VERTEX_SHADER,
            "layout(location = 0) in vec2 at; void main() { gl_Position = vec4(at, 0, 1); }",
        ),
        (glow::FRAGMENT_SHADER, "out vec4 pixel; void main() { pixel = vec4(1); }"),
    ];
    both_ways(context, |rig| {
        let (gl, (_, mut vertices)) = (&rig.gl, rig.registered(&[[9.0_f32; 2]; 4])?);
        rig.renderbuffer(glow::RGBA8, 0, [4, 4]);
        unsafe {
            let program = gl.create_program()?;
            for (stage, text) in SHADERS {
                let shader = gl.create_shader(stage)?;
                gl.shader_source(shader, &format!("#version 330\n{text}"));
                gl.compile_shader(shader);
                gl.attach_shader(program, shader);
            }
            gl.link_program(program);
            gl.use_program(Some(program));
            gl.bind_vertex_array(Some(gl.create_vertex_array()?));
            gl.vertex_attrib_pointer_f32(0, 2, glow::FLOAT, false, 0, 0);
            gl.enable_vertex_attrib_array(0);
            gl.clear(glow::COLOR_BUFFER_BIT);
        }
        rig.run("diagonal", [4, 1, 1], (&mut gl::map(&rig.stream, vertices.discard())?,))?;
        unsafe { gl.draw_arrays(glow::POINTS, 0, 4) };
        let lit = (0..16).flat_map(|pixel| [if pixel % 5 == 0 { 255 } else { 0 }; 4]);
        assert_eq!(rig.read_pixels(RGBA8, [4, 4], 64), lit.collect::<Vec<u8>>());
        Ok(())
    })
}

fn hints_and_groups(context: &Context) -> Outcome {
    both_ways(context, |rig| {
        let ((a, mut first), (b, mut second)) =
            (rig.registered(&[1.0_f32, 2.0])?, rig.registered(&[0.0_f32; 2])?);
        let (from, mut to) = gl::map(&rig.stream, (first.read_only(), second.discard()))?;
        rig.stream.copy(&from, &mut to)?;
        rig.run("add", [2, 1, 1], (&from, &mut to))?;
        gl::unmap((from, to))?;
        assert_eq!([a, b].map(|it| rig.read_buffer::<f32>(it)), [[1.0, 2.0], [2.0, 4.0]]);

        // A hint lasts for one mapping, and a group's guards may end one by one.
        let mut both = gl::map(&rig.stream, vec![&mut first, &mut second])?;
        both.iter_mut().try_for_each(|mapped| rig.stream.fill(mapped.slice_mut(..1)?, 5.0))?;
        both.pop();
        assert_eq!(rig.read_buffer::<f32>(b), [5.0, 4.0]);
        gl::unmap(both)?;
        assert_eq!(rig.read_buffer::<f32>(a), [5.0, 2.0]);
        Ok(())
    })
}

fn arrays_work_on_mappings(context: &Context) -> Outcome {
    both_ways(context, |rig| {
        let ((_, mut from), (buffer, mut target)) =
            (rig.registered(&[1.0_f32, 2.0, 3.0, 4.0])?, rig.registered(&[0.0_f32; 4])?);
        let (from, mut to) = gl::map(&rig.stream, (from.read_only(), target.discard()))?;
        ArrayViewMut::new(&mut to, [2, 2])?
            .assign(&rig.stream, ArrayView::new(&from, [2, 2])?.t() * 10.0)?;
        gl::unmap(to)?;
        assert_eq!(rig.read_buffer::<f32>(buffer), [10.0, 30.0, 20.0, 40.0]);

        #[cfg(feature = "blas")]
        {
            let (mut sums, a) =
                (gl::map(&rig.stream, &mut target)?, ArrayView::new(&from, [2, 2])?);
            rig.stream.blas().gemm(1.0, a, a, 1.0, ArrayViewMut::new(&mut sums, [2, 2])?)?;
            drop(sums);
            assert_eq!(rig.read_buffer::<f32>(buffer), [17.0, 40.0, 35.0, 62.0]);
        }
        Ok(())
    })
}

fn unmapping_waits_for_every_stream(context: &Context) -> Outcome {
    both_ways(context, |rig| {
        let ((buffer, mut registered), other) =
            (rig.registered(&[1.0_f32; 2])?, rig.context().stream()?);
        let slow = rig.module()?.kernel("slowly_add_one")?;
        for (on, expected) in [(&rig.stream, 2.0), (&other, 3.0)] {
            let mut mapped = gl::map(on, &mut registered)?;
            let (left, right) = mapped.split_at_mut(1)?;
            for half in [left, right] {
                unsafe {
                    rig.context().stream()?.launch(&slow, cudrive::Grid::new(1, 1), (half,))
                }?;
            }
            drop(mapped);
            assert_eq!(rig.read_buffer::<f32>(buffer), [expected; 2]);
        }
        Ok(())
    })
}

fn immutable_storage_is_written(context: &Context) -> Outcome {
    both_ways(context, |rig| {
        let buffer = rig.buffer(&[0_u8]);
        unsafe { rig.gl.buffer_storage(glow::ARRAY_BUFFER, 3, Some(&[1, 2, 3]), 0) };
        let mut registered = rig.interop.register_buffer::<u8>(rig.context(), buffer.0.get())?;
        rig.stream.fill(gl::map(&rig.stream, &mut registered)?.slice_mut(1..2)?, 9)?;
        assert_eq!(rig.read_buffer::<u8>(buffer), [1, 9, 3]);
        Ok(())
    })
}

fn a_forgotten_mapping_is_finished(context: &Context) -> Outcome {
    both_ways(context, |rig| {
        let (buffer, mut registered) = rig.registered(&[1_u32, 2])?;
        for (index, before) in [[1, 2], [0, 2]].into_iter().enumerate() {
            let mut mapped = gl::map(&rig.stream, &mut registered)?;
            assert_eq!(rig.stream.download(&mapped)?, before);
            rig.stream.fill(mapped.slice_mut(index..=index)?, 0)?;
            mem::forget(mapped);
        }
        drop(registered);
        assert_eq!(rig.read_buffer::<u32>(buffer), [0, 0]);
        Ok(())
    })
}

fn graphs_cannot_outlive_a_mapping(context: &Context) -> Outcome {
    both_ways(context, |rig| {
        let ((buffer, mut registered), other) =
            (rig.registered(&[1.0_f32])?, rig.context().stream()?);
        let recording = rig.context().record(|stream| gl::map(stream, &mut registered).map(drop));
        refused(recording, ErrorKind::InvalidInput, &["cannot record the mapping"]);

        let slow = rig.module()?.kernel("slowly_add_one")?;
        let mut mapped = gl::map(&rig.stream, &mut registered)?;
        let graph = rig.context().record(|stream| unsafe {
            stream.launch(&slow, cudrive::Grid::new(1, 1), (&mut mapped,))
        })?;
        let outer = rig.context().record(|stream| stream.replay(&graph))?;
        other.replay(&graph)?;
        drop(mapped);
        assert_eq!(rig.read_buffer::<f32>(buffer), [2.0]);
        refused(other.replay(&graph), ErrorKind::InvalidInput, &["mapping that has ended"]);

        let again = gl::map(&rig.stream, &mut registered)?;
        refused(other.replay(&graph), ErrorKind::InvalidInput, &["mapping that has ended"]);
        refused(other.replay(&outer), ErrorKind::InvalidInput, &["mapping that has ended"]);
        assert_eq!(other.download(&again)?, [2.0]);
        Ok(())
    })
}

/// Making a graph shows its steps to the driver, which has freed what it lent by then.
fn no_graph_is_made_of_a_mapping_that_has_ended(context: &Context) -> Outcome {
    both_ways(context, |rig| {
        let texture = rig.texture(glow::TEXTURE_2D, RGBA8, &[1, 1], &[]);
        let (mut pixel, mut earlier) = (rig.stream.zeros::<[u8; 4]>(1)?, None);
        let late = rig.context().record(|stream| {
            let mut canvas = rig.interop.register_texture(rig.context(), texture)?;
            let image = gl::map(&rig.stream, &mut canvas)?;
            earlier = Some(rig.context().record(|stream| image.copy_to(stream, &mut pixel))?);
            image.copy_to(stream, &mut pixel)
        });
        refused(late, ErrorKind::InvalidInput, &["mapping that has ended"]);
        let outer = rig.context().record(|stream| stream.replay(&earlier.unwrap()));
        refused(outer, ErrorKind::InvalidInput, &["mapping that has ended"]);
        Ok(())
    })
}

fn contents_that_escape_are_dead(context: &Context) -> Outcome {
    use cudrive::image::{Image, Sampler};
    both_ways(context, |rig| {
        let (stream, mut registered) = (&rig.stream, rig.registered(&[1_u8])?.1);
        let texture = rig.texture(glow::TEXTURE_2D, RGBA8, &[1, 1], &[]);
        let mut canvas = rig.interop.register_texture::<[u8; 4]>(rig.context(), texture)?;
        let (mut bytes, mut pixels) = gl::map(stream, (&mut registered, &mut canvas))?;
        let mut buffer = mem::replace(&mut *bytes, stream.zeros(1)?);
        let image = mem::replace(&mut *pixels, Image::zeros(stream, [1])?);
        drop((bytes, pixels));
        drop((registered, canvas));
        refused(stream.fill(&mut buffer, 0), ErrorKind::InvalidInput, &["mapping that has ended"]);
        refused(image.to_vec(stream), ErrorKind::InvalidInput, &["mapping that has ended"]);
        let mut other = Image::<[u8; 4]>::zeros(stream, [1, 1])?;
        let texture = image.texture(Sampler::new().normalized_values());
        let sampled = texture.and_then(|texture| rig.run("paint", [1; 3], (texture, &mut other)));
        refused(sampled, ErrorKind::InvalidInput, &["mapping that has ended"]);
        Ok(())
    })
}

fn a_registration_moves_between_threads(context: &Context) -> Outcome {
    both_ways(context, |rig| {
        let (stream, (buffer, mut registered)) = (&rig.stream, rig.registered(&[1_u8])?);
        let mut mapped = gl::map(stream, &mut registered)?;
        // This thread has no GL context, so the unmap is put off.
        thread::scope(|scope| scope.spawn(move || stream.fill(&mut mapped, 2)).join().unwrap())?;
        gl::unmap(gl::map(stream, registered.read_only())?)?;
        assert_eq!(rig.read_buffer::<u8>(buffer), [2]);

        let mut mapped = gl::map(stream, &mut registered)?;
        stream.fill(&mut mapped, 9)?;
        mem::forget(mapped);
        thread::spawn(move || drop(registered)).join().unwrap();
        let mut again = rig.interop.register_buffer::<u8>(rig.context(), buffer)?;
        assert_eq!(rig.read_buffer::<u8>(buffer), [9]);
        stream.fill(&mut gl::map(stream, &mut again)?, 3)?;
        assert_eq!(rig.read_buffer::<u8>(buffer), [3]);
        Ok(())
    })
}

fn unmapping_reports_an_overflow(context: &Context) -> Outcome {
    both_ways(context, |rig| {
        let (stream, mut registered) = (&rig.stream, rig.registered(&[0.0_f32; 2])?.1);
        let mut found = cudrive::DeviceVec::<f32>::with_capacity(stream, 2)?;
        rig.run("push", [3, 1, 1], (&mut found,))?;
        let mut mapped = gl::map(stream, &mut registered)?;
        stream.copy(found.storage(), &mut mapped)?;
        refused(gl::unmap(mapped), ErrorKind::Overflow, &["capacity of 3"]);
        stream.copy(found.storage(), &mut gl::map(stream, &mut registered)?)?;
        refused(gl::map(stream, &mut registered), ErrorKind::Overflow, &["the last mapping"]);
        assert_eq!(stream.download(&gl::map(stream, &mut registered)?)?, [1.0; 2]);
        Ok(())
    })
}

fn unmapping_leaves_a_fault_to_be_reported(context: &Context) -> Outcome {
    let rig = Rig::new(context)?;
    let (mut registered, ones) = (rig.registered(&[0.0_f32; 2])?.1, rig.stream.full(3, 1.0_f32)?);
    rig.run("add", [3, 1, 1], (&ones, &mut gl::map(&rig.stream, &mut registered)?))?;
    refused(
        rig.stream.synchronize(),
        ErrorKind::KernelFault,
        &["past the end of argument 2, 2 × f32"],
    );
    refused(gl::map(&rig.stream, &mut registered), ErrorKind::KernelFault, &["the last mapping"]);
    Ok(())
}
