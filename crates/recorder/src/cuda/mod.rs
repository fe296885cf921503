//! What we know of the program's CUDA objects, and what the driver says when asked about them.

pub mod arrays;
pub mod captures;
pub mod handles;
pub mod kernels;
pub mod mappings;
mod multiprocessors;
pub mod pointers;
pub mod pools;
pub mod textures;
pub mod zones;
