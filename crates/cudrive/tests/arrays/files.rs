//! Arrays in `.npy` files. The format itself is tested in `cudrive-npy`.

use std::fs;

use cudrive::ErrorKind::{InvalidInput, Io};
use cudrive::array::Array;
use cudrive::{Complex, Context, bf16};
use cudrive_testkit::{Case, Outcome, cases, refused};

pub fn cases() -> Vec<Case> {
    cases! {
        each: arrays_come_back_from_files, unsuitable_files_are_named;
        cpu: a_read_only_file_is_kept, saving_draws_none_of_the_programs_random_numbers,
            a_terminated_program_leaves_whole_files;
        child: save_for_ever;
    }
}

fn arrays_come_back_from_files(context: &Context) -> Outcome {
    let (stream, folder) = (context.stream()?, tempfile::tempdir()?);
    let path = folder.path().join("an array.npy");
    Array::from_slice(&stream, [2, 3], &[0, 1, 2, 3, 4, 5])?.t().save_npy(&stream, &path)?;
    let back = Array::<i32>::load_npy(&stream, &path)?;
    assert_eq!((back.shape(), back.to_vec(&stream)?), (&[3, 2][..], vec![0, 3, 1, 4, 2, 5]));

    Array::full(&stream, [], Complex::new(1.0_f32, -2.0))?.save_npy(&stream, &path)?;
    assert!(String::from_utf8_lossy(&fs::read(&path)?).contains("'<c8'"));
    assert_eq!(
        Array::<Complex<f32>>::load_npy(&stream, &path)?.item(&stream)?,
        Complex::new(1.0, -2.0)
    );
    Array::from_slice(&stream, 2, &[true, false])?.save_npy(&stream, &path)?;
    assert_eq!(Array::<bool>::load_npy(&stream, &path)?.to_vec(&stream)?, [true, false]);
    assert_eq!(fs::read_dir(folder.path())?.count(), 1);
    Ok(())
}

fn unsuitable_files_are_named(context: &Context) -> Outcome {
    let (stream, folder) = (context.stream()?, tempfile::tempdir()?);
    let path = folder.path().join("a.npy");
    refused(Array::<f32>::load_npy(&stream, &path), Io, &["a.npy"]);
    let doubles = Array::<f64>::zeros(&stream, [2, 5])?;
    doubles.save_npy(&stream, &path)?;
    let whole = fs::read(&path)?;
    refused(Array::<f32>::load_npy(&stream, &path), InvalidInput, &["float64[2x5]", "float32"]);
    refused(Array::<bf16>::zeros(&stream, 1)?.save_npy(&stream, &path), InvalidInput, &["bf16"]);
    assert_eq!(fs::read(&path)?, whole);
    refused(doubles.save_npy(&stream, folder.path().join("no/a.npy")), Io, &["no/a.npy"]);
    fs::write(&path, whole.repeat(2))?;
    refused(Array::<f64>::load_npy(&stream, &path), InvalidInput, &["a.npy holds a second array"]);
    fs::write(&path, &whole[..whole.len() - 1])?;
    refused(Array::<f64>::load_npy(&stream, &path), InvalidInput, &["a.npy"]);
    Ok(())
}

fn a_read_only_file_is_kept(context: &Context) -> Outcome {
    let (stream, file) = (context.stream()?, tempfile::NamedTempFile::new()?);
    let mut permissions = file.as_file().metadata()?.permissions();
    permissions.set_readonly(true);
    file.as_file().set_permissions(permissions)?;
    refused(Array::<u8>::zeros(&stream, 1)?.save_npy(&stream, &file), Io, &["read-only"]);
    assert_eq!(fs::read(&file)?, []);
    Ok(())
}

fn saving_draws_none_of_the_programs_random_numbers(context: &Context) -> Outcome {
    let (stream, folder) = (context.stream()?, tempfile::tempdir()?);
    let array = Array::<u8>::zeros(&stream, 1)?;
    fastrand::seed(1);
    (0..2).try_for_each(|_| array.save_npy(&stream, folder.path().join("a.npy")))?;
    assert_eq!(fastrand::get_seed(), 1);
    Ok(())
}

const LEN: usize = 1 << 20;

/// Saves by turns two arrays, each as a file that is renamed and as one with a hard link.
fn save_for_ever() -> Outcome {
    let stream = Context::open()?.stream()?;
    let arrays = [Array::full(&stream, LEN, 1_u8)?, Array::full(&stream, 2 * LEN, 2_u8)?];
    for (round, array) in arrays.iter().cycle().enumerate() {
        ["plain.npy", "linked.npy"].iter().try_for_each(|name| array.save_npy(&stream, name))?;
        if round == 0 {
            println!("saved");
        }
    }
    Ok(())
}

fn a_terminated_program_leaves_whole_files(context: &Context) -> Outcome {
    #[cfg(unix)]
    for milliseconds in 0..12 {
        use std::io::Read;
        use std::os::unix::process::ExitStatusExt;
        let (stream, folder) = (context.stream()?, tempfile::tempdir()?);
        fs::write(folder.path().join("linked.npy"), "")?;
        fs::hard_link(folder.path().join("linked.npy"), folder.path().join("link.npy"))?;
        let mut command = cudrive_testkit::child_on(context, save_for_ever);
        let mut child =
            command.current_dir(&folder).stdout(std::process::Stdio::piped()).spawn()?;
        child.stdout.as_mut().unwrap().read_exact(&mut [0])?;
        std::thread::sleep(std::time::Duration::from_millis(milliseconds));
        // SAFETY: the process is our child, and has not been waited for.
        unsafe { libc::kill(child.id() as i32, libc::SIGTERM) };
        assert_eq!(child.wait()?.signal(), Some(libc::SIGTERM));
        assert_eq!(fs::read_dir(&folder)?.count(), 3);
        for name in ["plain.npy", "link.npy"] {
            let values =
                Array::<u8>::load_npy(&stream, folder.path().join(name))?.to_vec(&stream)?;
            assert!(values == vec![1; LEN] || values == vec![2; 2 * LEN], "{name}");
        }
    }
    Ok(())
}
