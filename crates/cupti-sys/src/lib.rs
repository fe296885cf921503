//! Declarations of CUPTI and the CUDA driver, loaded at run time.
