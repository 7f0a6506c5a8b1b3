/* QEMU's aarch64 `virt` machine. It has 128 MiB by default, and puts its device tree at the start. */
MEMORY
{
  image : ORIGIN = 0x40200000, LENGTH = 126M
}
