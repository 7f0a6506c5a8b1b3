#!/bin/sh
# rustdoc, allowed its unstable JSON. Given to cargo itself, the variable would rebuild dependencies.
RUSTC_BOOTSTRAP=1 exec rustdoc "$@"
