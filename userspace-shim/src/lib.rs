//! bareverbs on a host with std: a simulated fabric for tests.
