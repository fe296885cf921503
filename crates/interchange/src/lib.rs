//! Other tools' trace formats, in and out.
