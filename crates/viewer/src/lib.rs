//! The timeline, in a window or as a picture.
