//! Contexts, the primary context, and the runtime's calls on "the device", which mean those.

use std::sync::atomic::Ordering::Relaxed;

use crate::abi::constants::{bank_size, cache_preference, context_flag};
use crate::abi::{Code, Handle, In, Out, Result, Value, call, ensure, entry_points};
use crate::context::{self, Context, primary, stack};
use crate::stream::capture;
use crate::{device, teardown};

/// The release that gave contexts their present form, which is what CUDA reports.
const CONTEXT_API_VERSION: u32 = 3020;

entry_points!(
    #[export(cuCtxCreate, cuCtxCreate_v2)]
    fn create(created: Out<Handle<Context>>, flags: u32, ordinal: i32) -> Result {
        device::check(ordinal)?;
        context::check_flags(flags)?;
        created.set_with(|| {
            Ok(Context::create(Handle::fresh(), flags)?.handle).inspect(|&it| stack::push(it))
        })
    }

    #[export(cuCtxCreate_v3)]
    fn create_with_affinity(
        created: Out<Handle<Context>>,
        _affinities: Value,
        count: i32,
        flags: u32,
        ordinal: i32,
    ) -> Result {
        Code::UNSUPPORTED_EXEC_AFFINITY.unless(count == 0)?;
        create(created, flags, ordinal)
    }

    /// The parameters are a list of affinities, its length, and a pointer to a graphics context.
    #[export(cuCtxCreate_v4)]
    fn create_with(
        created: Out<Handle<Context>>,
        parameters: In<[u64; 3]>,
        flags: u32,
        ordinal: i32,
    ) -> Result {
        let [_, affinities, graphics] = parameters.optional().unwrap_or_default();
        Code::UNSUPPORTED_EXEC_AFFINITY.unless(affinities as u32 == 0)?;
        if graphics != 0 {
            return Err(call::lacks("a context within a graphics context"));
        }
        create(created, flags, ordinal)
    }

    #[export(cuCtxDestroy, cuCtxDestroy_v2)]
    fn destroy(context: Handle<Context>) -> Result {
        device::ready()?;
        ensure(!context.is_null())?;
        Code::INVALID_CONTEXT.unless(context != primary::handle())?;
        teardown::end(&*context.remove()?);
        if stack::top() == context {
            stack::pop();
        }
        Ok(())
    }

    #[export(cuCtxAttach)]
    fn attach(attached: Out<Handle<Context>>, flags: u32) -> Result {
        let context = Context::current()?;
        ensure(flags == 0).and_then(|()| attached.set(context.handle))?;
        context.attached.fetch_add(1, Relaxed);
        Ok(())
    }

    #[export(cuCtxDetach)]
    fn detach(context: Handle<Context>) -> Result {
        let was_attached =
            context.get()?.attached.fetch_update(Relaxed, Relaxed, |it| it.checked_sub(1)).is_ok();
        if was_attached { Ok(()) } else { destroy(context) }
    }

    #[export(cuCtxPushCurrent, cuCtxPushCurrent_v2)]
    fn push(context: Handle<Context>) -> Result {
        ensure(!context.is_null())?;
        check_usable(context).map(|()| stack::push(context))
    }

    #[export(cuCtxPopCurrent, cuCtxPopCurrent_v2)]
    fn pop(popped: Out<Handle<Context>>) -> Result {
        device::ready()?;
        stack::pop().map(|top| popped.offer(top)).ok_or(Code::INVALID_CONTEXT)
    }

    #[export(cuCtxSetCurrent)]
    fn set_current(context: Handle<Context>) -> Result {
        check_usable(context).map(|()| stack::set(context))
    }

    #[export(cuCtxGetCurrent)]
    fn current(context: Out<Handle<Context>>) -> Result {
        device::ready()?;
        context.set(stack::top())
    }

    #[export(cuCtxGetDevice)]
    fn current_device(device: Out<i32>) -> Result {
        Context::current_even_if_lost()?;
        device.set(0)
    }

    #[export(cuCtxGetDevice_v2)]
    fn device_of(device: Out<i32>, context: Handle<Context>) -> Result {
        if context.is_null() {
            current_device(device)
        } else {
            context.get().and_then(|_| device.set(0))
        }
    }

    #[export(cuCtxGetFlags)]
    fn flags(flags: Out<u32>) -> Result {
        flags.set(Context::current()?.flags.load(Relaxed))
    }

    #[export(cuCtxSetFlags)]
    fn set_flags(flags: u32) -> Result {
        let context = Context::current()?;
        context::check_flags(flags).map(|()| context.flags.store(flags, Relaxed))
    }

    #[export(cuCtxGetId)]
    fn id(context: Handle<Context>, id: Out<u64>) -> Result {
        id.set(Context::named(context)?.id)
    }

    #[export(cuCtxGetApiVersion)]
    fn api_version(context: Handle<Context>, version: Out<u32>) -> Result {
        Context::named(context)?;
        version.set(CONTEXT_API_VERSION)
    }

    #[export(cuCtxSynchronize_v2)]
    fn synchronize(context: Handle<Context>) -> Result {
        let context = Context::named(context)?;
        capture::forbid_waiting_for(&context)?;
        context.synchronize()
    }

    #[export(cuCtxSynchronize, cudaDeviceSynchronize)]
    fn synchronize_current() -> Result {
        synchronize(Handle::NULL)
    }

    #[export(cuCtxGetLimit, cudaDeviceGetLimit)]
    fn limit(value: Out<usize>, which: u32) -> Result {
        value.set(Context::current()?.limits.get(which)?)
    }

    #[export(cuCtxSetLimit, cudaDeviceSetLimit)]
    fn set_limit(which: u32, value: usize) -> Result {
        let context = Context::current()?;
        context.synchronize()?;
        context.limits.set(which, value)
    }

    #[export(cuCtxGetCacheConfig, cudaDeviceGetCacheConfig)]
    fn cache(preference: Out<u32>) -> Result {
        preference.set(Context::current()?.cache_preference.load(Relaxed))
    }

    #[export(cuCtxSetCacheConfig, cudaDeviceSetCacheConfig)]
    fn set_cache(preference: u32) -> Result {
        let context = Context::current()?;
        ensure(preference <= cache_preference::EQUAL)
            .map(|()| context.cache_preference.store(preference, Relaxed))
    }

    /// Banks have one size, whatever is asked for.
    #[export(cuCtxGetSharedMemConfig, cudaDeviceGetSharedMemConfig)]
    fn banks(size: Out<u32>) -> Result {
        Context::current()?;
        size.set(bank_size::FOUR_BYTE_BANK_SIZE)
    }

    #[export(cuCtxSetSharedMemConfig, cudaDeviceSetSharedMemConfig)]
    fn set_banks(size: u32) -> Result {
        Context::current()?;
        ensure(size <= bank_size::EIGHT_BYTE_BANK_SIZE)
    }

    #[export(cuCtxGetStreamPriorityRange, cudaDeviceGetStreamPriorityRange)]
    fn priority_range(least: Out<i32>, greatest: Out<i32>) -> Result {
        Context::current()?;
        least.offer(0);
        greatest.offer(device::GREATEST_PRIORITY);
        Ok(())
    }

    #[export(cuCtxResetPersistingL2Cache, cudaCtxResetPersistingL2Cache)]
    fn reset_cache() -> Result {
        Context::current().map(drop)
    }

    /// Contexts of one device are not peers.
    #[export(cuCtxEnablePeerAccess)]
    fn enable_peer(peer: Handle<Context>, flags: u32) -> Result {
        Context::current()
            .and(peer.get())
            .and(ensure(flags == 0))
            .and(Err(Code::PEER_ACCESS_UNSUPPORTED))
    }

    #[export(cuCtxDisablePeerAccess)]
    fn disable_peer(peer: Handle<Context>) -> Result {
        Context::current().and(peer.get()).and(Err(Code::PEER_ACCESS_NOT_ENABLED))
    }

    #[export(cuDevicePrimaryCtxRetain)]
    fn retain_primary(context: Out<Handle<Context>>, ordinal: i32) -> Result {
        device::check(ordinal)?;
        context.set_with(|| Ok(primary::retain()?.handle))
    }

    #[export(cuDevicePrimaryCtxRelease, cuDevicePrimaryCtxRelease_v2)]
    fn release_primary(ordinal: i32) -> Result {
        device::check(ordinal)?;
        primary::release()?.inspect(|context| teardown::end(context));
        Ok(())
    }

    #[export(cuDevicePrimaryCtxReset, cuDevicePrimaryCtxReset_v2)]
    fn reset_primary(ordinal: i32) -> Result {
        device::check(ordinal)?;
        primary::reset().inspect(|context| teardown::end(context));
        Ok(())
    }

    #[export(cuDevicePrimaryCtxSetFlags, cuDevicePrimaryCtxSetFlags_v2)]
    fn set_primary_flags(ordinal: i32, flags: u32) -> Result {
        device::check(ordinal)?;
        primary::set_flags(flags)
    }

    #[export(cuDevicePrimaryCtxGetState)]
    fn primary_state(ordinal: i32, flags: Out<u32>, is_active: Out<i32>) -> Result {
        device::check(ordinal)?;
        flags.set(primary::flags())?;
        is_active.set(primary::handle().get().is_ok().into())
    }

    #[export(cudaSetDevice)]
    fn set_device(ordinal: i32) -> Result {
        device::check(ordinal)?;
        primary::bind().map(drop)
    }

    #[export(cudaInitDevice)]
    fn initialise_device(ordinal: i32, device_flags: u32, sets_flags: u32) -> Result {
        device::check(ordinal)?;
        ensure(sets_flags <= 1)?;
        if sets_flags != 0 {
            set_device_flags(device_flags)?;
        }
        primary::start().map(drop)
    }

    #[export(cudaDeviceReset)]
    fn reset_device() -> Result {
        reset_primary(0)
    }

    /// Host memory can always be mapped, so that flag is always reported.
    #[export(cudaGetDeviceFlags)]
    fn device_flags(flags: Out<u32>) -> Result {
        device::ready()?;
        flags.set(
            stack::top().get().map_or_else(|_| primary::flags(), |it| it.flags.load(Relaxed))
                | context_flag::MAP_HOST,
        )
    }

    #[export(cudaSetDeviceFlags)]
    fn set_device_flags(flags: u32) -> Result {
        set_primary_flags(0, flags & !context_flag::MAP_HOST)
    }
);

/// The primary context may be made current while it is inactive.
fn check_usable(context: Handle<Context>) -> Result {
    device::ready()?;
    if context.is_null() || context == primary::handle() { Ok(()) } else { context.get().map(drop) }
}
