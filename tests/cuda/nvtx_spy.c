/* A tool that NVTX loads as it would Nsight Systems. It writes each range down as "name(", and its end as ")". */
#define NVTX_NO_IMPL
#include <nvtx3/nvToolsExt.h>
#include <stdio.h>
#include <string.h>
#include <tensor/base.h>

TN_API char nvtx_transcript[256];
char nvtx_transcript[256];

static int write_down(const char *name, char mark) {
    size_t length = strlen(nvtx_transcript);
    snprintf(nvtx_transcript + length, sizeof nvtx_transcript - length, "%s%c", name, mark);
    return 0;
}

static int push(const char *name) {
    return write_down(name, '(');
}

static int pop(void) {
    return write_down("", ')');
}

TN_API int InitializeInjectionNvtx2(NvtxGetExportTableFunc_t get_table);

int InitializeInjectionNvtx2(NvtxGetExportTableFunc_t get_table) {
    const NvtxExportTableCallbacks *callbacks = get_table(NVTX_ETID_CALLBACKS);
    NvtxFunctionTable functions;
    unsigned count;
    if (!callbacks->GetModuleFunctionTable(NVTX_CB_MODULE_CORE, &functions, &count))
        return 0;
    *functions[NVTX_CBID_CORE_RangePushA] = (NvtxFunctionPointer)push;
    *functions[NVTX_CBID_CORE_RangePop] = (NvtxFunctionPointer)pop;
    return 1;
}
