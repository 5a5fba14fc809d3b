/* Drops the kernels' tables for unwinding the stack, which are of no use while their callers have none. */
SECTIONS { /DISCARD/ : { *(.eh_frame) } } INSERT AFTER .text;
