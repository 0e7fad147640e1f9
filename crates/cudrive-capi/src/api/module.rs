//! Loading and linking code: modules, libraries and the linker.

use std::sync::Arc;

use crate::abi::constants::{jit_input, loading_mode};
use crate::abi::{Bytes, Code, Handle, In, Out, Result, Text, Value, call, ensure, entry_points};
use crate::code::{Function, Kernel, Library, Linker, Log, Module, image};
use crate::context::Context;
use crate::device;
use crate::memory::Allocation;

fn read_file(path: Text) -> Result<Vec<u8>> {
    std::fs::read(path.path()?).map_err(|_| Code::FILE_NOT_FOUND)
}

fn give_variable(variable: &Allocation, address: Out<u64>, bytes: Out<usize>) -> Result {
    address.offer(variable.start);
    bytes.offer(variable.bytes());
    ensure(!address.is_null() || !bytes.is_null())
}

fn module_of(library: Handle<Library>) -> Result<Arc<Module>> {
    library.get()?.module(&*Context::current()?)
}

entry_points!(
    #[export(cuModuleLoadDataEx)]
    fn load_with_options(
        module: Out<Handle<Module>>,
        code: Bytes,
        count: u32,
        options: In<u32>,
        values: Out<Value>,
    ) -> Result {
        let (context, log) = (Context::current()?, Log::of(count, options, values)?);
        ensure(!code.is_null())?;
        module.set_with(|| {
            Ok(image::at(code)
                .and_then(|it| Module::load(&context, &it))
                .map_err(|it| log.refuse(it))?
                .handle)
        })
    }

    #[export(cuModuleLoadData, cuModuleLoadFatBinary)]
    fn load(module: Out<Handle<Module>>, code: Bytes) -> Result {
        load_with_options(module, code, 0, In::NULL, Out::NULL)
    }

    #[export(cuModuleLoad)]
    fn load_file(module: Out<Handle<Module>>, path: Text) -> Result {
        let (context, code) = (Context::current()?, read_file(path)?);
        let load = || image::in_bytes(&code).and_then(|it| Module::load(&context, &it));
        module.set_with(|| Ok(load().map_err(|it| Log::default().refuse(it))?.handle))
    }

    #[export(cuModuleUnload)]
    fn unload(module: Handle<Module>) -> Result {
        let module = module.get()?;
        Code::NOT_PERMITTED.unless(!module.is_of_library)?;
        module.unload();
        Ok(())
    }

    #[export(cuModuleGetLoadingMode)]
    fn get_loading_mode(mode: Out<u32>) -> Result {
        mode.set(loading_mode::LAZY_LOADING)
    }

    #[export(cuModuleGetFunction)]
    fn function(function: Out<Handle<Function>>, module: Handle<Module>, symbol: Text) -> Result {
        let found = module.get()?.function(&symbol.string()?)?;
        found.lowered()?;
        function.set(found.handle)
    }

    #[export(cuModuleGetFunctionCount)]
    fn function_count(count: Out<u32>, module: Handle<Module>) -> Result {
        count.set(module.get()?.parsed().kernel_symbols().len() as u32)
    }

    #[export(cuModuleEnumerateFunctions)]
    fn functions(functions: Out<Handle<Function>>, room: u32, module: Handle<Module>) -> Result {
        let module = module.get()?;
        let mut symbols =
            module.parsed().kernel_symbols().into_iter().take(room as usize).enumerate();
        symbols.try_for_each(|(index, symbol)| {
            functions.at(index).set(module.function(symbol)?.handle)
        })
    }

    #[export(cuModuleGetGlobal_v2)]
    fn variable(
        address: Out<u64>,
        bytes: Out<usize>,
        module: Handle<Module>,
        symbol: Text,
    ) -> Result {
        give_variable(&*module.get()?.variable(&symbol.string()?)?, address, bytes)
    }

    #[export(cuLibraryLoadData, cudaLibraryLoadData)]
    fn load_library(
        library: Out<Handle<Library>>,
        code: Bytes,
        options: In<u32>,
        values: Out<Value>,
        count: u32,
        _library_options: In<u32>,
        _library_values: In<Value>,
        _library_count: u32,
    ) -> Result {
        device::ready()?;
        let log = Log::of(count, options, values)?;
        ensure(!code.is_null())?;
        library.set_with(|| {
            Ok(image::at(code)
                .and_then(|it| Library::load(&it))
                .map_err(|it| log.refuse(it))?
                .handle)
        })
    }

    #[export(cuLibraryLoadFromFile, cudaLibraryLoadFromFile)]
    fn load_library_file(
        library: Out<Handle<Library>>,
        path: Text,
        options: In<u32>,
        values: Out<Value>,
        count: u32,
        _library_options: In<u32>,
        _library_values: In<Value>,
        _library_count: u32,
    ) -> Result {
        device::ready()?;
        let (log, code) = (Log::of(count, options, values)?, read_file(path)?);
        let load = || image::in_bytes(&code).and_then(|it| Library::load(&it));
        library.set_with(|| Ok(load().map_err(|it| log.refuse(it))?.handle))
    }

    #[export(cuLibraryUnload, cudaLibraryUnload)]
    fn unload_library(library: Handle<Library>) -> Result {
        library.get().map(|library| library.unload())
    }

    #[export(cuLibraryGetKernel, cudaLibraryGetKernel)]
    fn kernel(kernel: Out<Handle<Kernel>>, library: Handle<Library>, symbol: Text) -> Result {
        let library = library.get()?;
        Code::NOT_FOUND.unless(library.parsed()?.kernel(&symbol.string()?).is_some())?;
        kernel.set(library.kernel(symbol.owned()?).handle)
    }

    #[export(cuLibraryGetKernelCount, cudaLibraryGetKernelCount)]
    fn kernel_count(count: Out<u32>, library: Handle<Library>) -> Result {
        count.set(library.get()?.parsed()?.kernel_symbols().len() as u32)
    }

    #[export(cuLibraryEnumerateKernels, cudaLibraryEnumerateKernels)]
    fn kernels(kernels: Out<Handle<Kernel>>, room: u32, library: Handle<Library>) -> Result {
        let library = library.get()?;
        for (index, symbol) in
            library.parsed()?.kernel_symbols().into_iter().take(room as usize).enumerate()
        {
            kernels
                .at(index)
                .set(library.kernel(std::ffi::CString::new(symbol).unwrap_or_default()).handle)?;
        }
        Ok(())
    }

    #[export(cuLibraryGetModule)]
    fn library_module(module: Out<Handle<Module>>, library: Handle<Library>) -> Result {
        module.set(module_of(library)?.handle)
    }

    #[export(cuLibraryGetGlobal, cudaLibraryGetGlobal)]
    fn library_variable(
        address: Out<u64>,
        bytes: Out<usize>,
        library: Handle<Library>,
        symbol: Text,
    ) -> Result {
        variable(address, bytes, module_of(library)?.handle, symbol)
    }

    #[export(cuLibraryGetManaged, cudaLibraryGetManaged)]
    fn managed_variable(
        address: Out<u64>,
        bytes: Out<usize>,
        library: Handle<Library>,
        symbol: Text,
    ) -> Result {
        let variable = module_of(library)?.variable(&symbol.string()?)?;
        Code::NOT_FOUND.unless(variable.kind().is_managed())?;
        give_variable(&variable, address, bytes)
    }

    #[export(cuLinkCreate, cuLinkCreate_v2)]
    fn create_linker(
        count: u32,
        options: In<u32>,
        values: Out<Value>,
        linker: Out<Handle<Linker>>,
    ) -> Result {
        Context::current()?;
        let (log, handle) = (Log::of(count, options, values)?, Handle::fresh());
        linker.set(handle)?;
        handle.bind(Linker::new(log));
        Ok(())
    }

    #[export(cuLinkAddData, cuLinkAddData_v2)]
    fn add_data(
        linker: Handle<Linker>,
        kind: u32,
        data: Bytes,
        bytes: usize,
        _name: Text,
        _count: u32,
        _options: In<u32>,
        _values: In<Value>,
    ) -> Result {
        check_input(kind)?;
        ensure(bytes > 0)?;
        linker.get()?.add(data.first(bytes)?)
    }

    #[export(cuLinkAddFile, cuLinkAddFile_v2)]
    fn add_file(
        linker: Handle<Linker>,
        kind: u32,
        path: Text,
        _count: u32,
        _options: In<u32>,
        _values: In<Value>,
    ) -> Result {
        check_input(kind)?;
        linker.get()?.add(&read_file(path)?)
    }

    #[export(cuLinkComplete)]
    fn complete(linker: Handle<Linker>, code: Out<Bytes>, bytes: Out<usize>) -> Result {
        let (linked, length) = linker.get()?.complete()?;
        code.offer(linked);
        bytes.offer(length);
        Ok(())
    }

    #[export(cuLinkDestroy)]
    fn destroy_linker(linker: Handle<Linker>) -> Result {
        linker.remove().map(drop)
    }
);

fn check_input(kind: u32) -> Result {
    if kind == jit_input::NVVM {
        Err(call::lacks("linking NVVM IR"))
    } else {
        ensure(kind < jit_input::NVVM)
    }
}
