/* Errors that say where they arose. Code in this folder states only the fault, and its callers put the entry, the shard
   and the file in front: load: model.npz: "bias.npy": the data is cut short. */
#ifndef IO_FAULT_H
#define IO_FAULT_H

#include <tensor/error.h>
#include <tensor/scope.h>

/* A public call on one file. It runs in a scope without grad, and the error handler sees only the finished message. */
struct file_call {
    const char *name, *path;
    tn_scope scope;
    tn_saved_error outer;
};

/* If it returns false, an error is pending and there is nothing to end. */
bool file_call_begin(struct file_call *call, const char *name, const char *path);
tn_status file_call_end(struct file_call *call);

/* These three record an error, and return false. The first is a TN_ERROR_IO, and the second adds errno's text. */
bool fault(const char *format, ...) TN_PRINTF(1, 2);
bool fault_from_system(const char *attempt);
bool fault_no_memory(void);

/* Puts a quoted name before the pending error, if there is one. Returns whether there is none. */
bool fault_within(const char *name);
/* A shape, an index or an argument that an op refused came from the file, so it becomes a TN_ERROR_IO. */
void fault_blame_file(void);

#endif
