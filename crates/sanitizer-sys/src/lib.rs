//! Declarations of NVIDIA's Sanitizer API, loaded at run time.
