//! The other processes of a run that `mpirun` has started.

use std::error::Error;

#[cfg(feature = "mpi")]
pub use vulkern::distributed::World;

/// The world, unless this process is alone.
pub fn join() -> Result<Option<World>, Box<dyn Error>> {
    // Open MPI's launcher sets the first, and MPICH's the second.
    let size = ["OMPI_COMM_WORLD_SIZE", "PMI_SIZE"].into_iter().find_map(|name| std::env::var(name).ok());
    Ok(size.filter(|size| size != "1").map(|_| World::init()).transpose()?)
}

/// Without the feature there is never one, which keeps conditional compilation out of the training loop.
#[cfg(not(feature = "mpi"))]
pub enum World {}

#[cfg(not(feature = "mpi"))]
impl World {
    fn init() -> Result<Self, &'static str> {
        Err("several ranks need the feature `mpi`: use `tool/run --ranks N train_gpt`")
    }

    pub fn rank(&self) -> usize {
        match *self {}
    }

    pub fn size(&self) -> usize {
        match *self {}
    }

    pub fn local_rank(&self) -> usize {
        match *self {}
    }

    pub fn broadcast(&self, _: &vulkern::StateDict) -> vulkern::Result<()> {
        match *self {}
    }

    pub fn all_reduce(&self, _: &mut vulkern::optim::GradientBuffer) -> vulkern::Result<()> {
        match *self {}
    }

    pub fn all_reduce_bf16(&self, _: &mut vulkern::optim::GradientBuffer) -> vulkern::Result<()> {
        match *self {}
    }

    pub fn finish(self) {}
}
