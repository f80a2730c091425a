//! Finds device code inside executables, libraries and objects.
