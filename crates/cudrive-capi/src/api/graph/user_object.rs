//! User objects.

use crate::abi::constants::user_object::{GRAPH_USER_OBJECT_MOVE, USER_OBJECT_NO_DESTRUCTOR_SYNC};
use crate::abi::structs::HostFunction;
use crate::abi::{Code, Handle, Out, Result, ensure, entry_points};
use crate::graph::{Graph, UserObject};

entry_points!(
    #[export(cuUserObjectCreate, cudaUserObjectCreate)]
    fn create(
        object: Out<Handle<UserObject>>,
        data: u64,
        destroy: HostFunction,
        count: u32,
        flags: u32,
    ) -> Result {
        ensure(flags == USER_OBJECT_NO_DESTRUCTOR_SYNC)?;
        object.set_with(|| UserObject::create(data, destroy.ok_or(Code::INVALID_VALUE)?, count))
    }

    #[export(cuUserObjectRetain, cudaUserObjectRetain)]
    fn retain(object: Handle<UserObject>, count: u32) -> Result {
        object.get()?.retain(count)
    }

    #[export(cuUserObjectRelease, cudaUserObjectRelease)]
    fn release(object: Handle<UserObject>, count: u32) -> Result {
        object.get()?.release(count)
    }

    #[export(cuGraphRetainUserObject, cudaGraphRetainUserObject)]
    fn retain_in(
        graph: Handle<Graph>,
        object: Handle<UserObject>,
        count: u32,
        flags: u32,
    ) -> Result {
        ensure(flags <= GRAPH_USER_OBJECT_MOVE)?;
        graph.get()?.retain(&*object.get()?, count, flags == GRAPH_USER_OBJECT_MOVE)
    }

    #[export(cuGraphReleaseUserObject, cudaGraphReleaseUserObject)]
    fn release_in(graph: Handle<Graph>, object: Handle<UserObject>, count: u32) -> Result {
        graph.get()?.release(object, count)
    }
);
