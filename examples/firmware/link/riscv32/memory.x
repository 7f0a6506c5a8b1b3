/* QEMU's `virt` machine, which without a BIOS starts at the first byte of RAM. It has 128 MiB by
   default, but puts its device tree in the last two. */
MEMORY
{
  RAM : ORIGIN = 0x80000000, LENGTH = 126M
}

REGION_ALIAS("REGION_TEXT", RAM);
REGION_ALIAS("REGION_RODATA", RAM);
REGION_ALIAS("REGION_DATA", RAM);
REGION_ALIAS("REGION_BSS", RAM);
REGION_ALIAS("REGION_HEAP", RAM);
REGION_ALIAS("REGION_STACK", RAM);
