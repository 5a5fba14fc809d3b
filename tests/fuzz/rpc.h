/* The form of the RPC target's inputs: a listing with a member for each frame. One named "more" goes on the message
   before it. All come from worker1 and go to worker0. */
#ifndef TESTS_FUZZ_RPC_H
#define TESTS_FUZZ_RPC_H

#include "fuzz/listing.h"
#include "rpc/wire.h"

enum { RECEIVER, SENDER, WORKERS };

/* Workers last for many inputs, and remember ids. So wherever an input has the four bytes of FRESH, they are replaced
   by its serial number; and the eight of PENDING_CALL, by the id of a call that worker0 has made and is profiling. */
#define FRESH UINT32_C(0x48535246)
#define PENDING_CALL UINT64_C(0x21474e49444e4550)

#endif
