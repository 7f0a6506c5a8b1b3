/* cortex-m-rt includes this for the handlers of a device's interrupts. The images take none. */
