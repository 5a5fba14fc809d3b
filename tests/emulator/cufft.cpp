/* A stand-in for cuFFT's transforms of contiguous batches, by the defining sums.

   It takes all the liberties that the manual allows: it needs a workspace and arrays aligned to a complex number, and
   a transform to reals spoils its input, and gives NaN unless that was Hermitian. */
#include <emulator/emulator.h>

#include <algorithm>
#include <complex>
#include <cufftXt.h>
#include <map>

using namespace emulator;

namespace {

constexpr size_t WORKSPACE_BYTES = 1024;

using Numbers = std::vector<std::complex<double>>;

struct Plan {
    int device;
    bool allocates = true;
    std::vector<int64_t> lengths = {};
    int64_t count = 0;
    bool from_real = false, to_real = false, is_double = false;
    cudaStream_t stream = nullptr;
    char *workspace = nullptr;
    std::shared_ptr<bool> exists = std::make_shared<bool>(true);

    int64_t lines() const {
        int64_t product = count;
        for (size_t d = 0; d + 1 < lengths.size(); d++)
            product *= lengths[d];
        return product;
    }

    /* The reals in a line of the input or output. */
    int64_t reals(bool is_real) const {
        return is_real ? lengths.back() : 2 * (from_real || to_real ? lengths.back() / 2 + 1 : lengths.back());
    }

    size_t real_bytes() const {
        return is_double ? sizeof(double) : sizeof(float);
    }
};

std::map<cufftHandle, Plan> plans;
cufftHandle last_handle;

Plan &open(cufftHandle handle) {
    auto found = plans.find(handle);
    REQUIRE(found != plans.end(), "cuFFT: plan %d does not exist", handle);
    REQUIRE(found->second.device == current_device(), "cuFFT: the plan is not the current device's");
    return found->second;
}

void transform_along(Numbers &numbers, int64_t length, int64_t inner, int direction) {
    Numbers roots(length), sums(numbers.size());
    for (int64_t j = 0; j < length; j++)
        roots[j] = std::polar(1.0, direction * 2 * M_PI * static_cast<double>(j) / static_cast<double>(length));
    for (int64_t i = 0; i < static_cast<int64_t>(sums.size()); i++) {
        int64_t k = i / inner % length;
        for (int64_t j = 0; j < length; j++)
            sums[i] += numbers[i + (j - k) * inner] * roots[j * k % length];
    }
    numbers = sums;
}

template <class T>
Numbers read_lines(const Plan &plan, const T *from) {
    int64_t length = plan.lengths.back();
    Numbers numbers;
    for (int64_t line = 0; line < plan.lines(); line++, from += plan.reals(plan.from_real)) {
        for (int64_t j = 0; j < length; j++) {
            if (plan.from_real)
                numbers.emplace_back(from[j]);
            else if (plan.to_real && 2 * j > length)
                numbers.emplace_back(from[2 * (length - j)], -from[2 * (length - j) + 1]);
            else if (plan.to_real && 2 * j % length == 0 && from[2 * j + 1] != 0)
                numbers.emplace_back(NAN);
            else
                numbers.emplace_back(from[2 * j], from[2 * j + 1]);
        }
    }
    return numbers;
}

template <class T>
void transform(const Plan &plan, T *from, T *to, int direction) {
    Numbers numbers = read_lines(plan, from);
    if (plan.to_real)
        std::fill_n(from, plan.lines() * plan.reals(false), NAN);
    int64_t inner = 1, reals = plan.reals(plan.to_real);
    for (size_t d = plan.lengths.size(); d-- > 0; inner *= plan.lengths[d])
        transform_along(numbers, plan.lengths[d], inner, direction);
    for (int64_t line = 0; line < plan.lines(); line++) {
        for (int64_t i = 0; i < reals; i++) {
            std::complex<double> number = numbers[line * plan.lengths.back() + (plan.to_real ? i : i / 2)];
            *to++ = static_cast<T>(plan.to_real || i % 2 == 0 ? number.real() : number.imag());
        }
    }
}

} // namespace

cufftResult cufftCreate(cufftHandle *handle) {
    Lock lock;
    *handle = ++last_handle;
    plans.emplace(*handle, Plan{current_device()});
    return CUFFT_SUCCESS;
}

cufftResult cufftDestroy(cufftHandle handle) {
    Lock lock;
    *open(handle).exists = false;
    plans.erase(handle);
    return CUFFT_SUCCESS;
}

cufftResult cufftSetAutoAllocation(cufftHandle handle, int allocates) {
    Lock lock;
    open(handle).allocates = allocates;
    return CUFFT_SUCCESS;
}

cufftResult cufftXtMakePlanMany(cufftHandle handle, int rank, long long *lengths, long long *input_layout, long long,
                                long long, cudaDataType input, long long *output_layout, long long, long long,
                                cudaDataType output, long long count, size_t *workspace_bytes, cudaDataType complex) {
    Lock lock;
    Plan &plan = open(handle);
    REQUIRE(plan.lengths.empty(), "%s: the plan has been made already", __func__);
    REQUIRE(!input_layout && !output_layout && !plan.allocates, "%s: layouts and allocation are not modelled",
            __func__);
    if (rank < 1 || rank > 3 || count < 1 || *std::min_element(lengths, lengths + rank) < 1)
        return CUFFT_INVALID_SIZE;
    if (check_unsafe_call() != cudaSuccess)
        return CUFFT_ALLOC_FAILED;
    plan.is_double = complex == CUDA_C_64F;
    cudaDataType real = plan.is_double ? CUDA_R_64F : CUDA_R_32F;
    plan.from_real = input == real;
    plan.to_real = output == real;
    REQUIRE((plan.is_double || complex == CUDA_C_32F) &&
                (plan.from_real ? output == complex : input == complex && (plan.to_real || output == complex)),
            "%s: the types %d, %d and %d do not go together", __func__, input, output, complex);
    REQUIRE(!plan.to_real || rank == 1, "%s: a transform to reals is modelled in one dimension only", __func__);
    plan.lengths.assign(lengths, lengths + rank);
    plan.count = count;
    *workspace_bytes = WORKSPACE_BYTES;
    return CUFFT_SUCCESS;
}

cufftResult cufftSetStream(cufftHandle handle, cudaStream_t stream) {
    Lock lock;
    open(handle).stream = stream;
    return CUFFT_SUCCESS;
}

cufftResult cufftSetWorkArea(cufftHandle handle, void *workspace) {
    Lock lock;
    open(handle).workspace = static_cast<char *>(workspace);
    return CUFFT_SUCCESS;
}

cufftResult cufftXtExec(cufftHandle handle, void *from, void *to, int direction) {
    Lock lock;
    Plan plan = open(handle);
    REQUIRE(!plan.lengths.empty(), "%s: the plan has not been made", __func__);
    REQUIRE(device_of(plan.stream, __func__) == plan.device, "%s: the stream is another device's", __func__);
    REQUIRE(from != to || !(plan.from_real || plan.to_real), "%s: a real transform in place needs padding", __func__);
    if ((reinterpret_cast<uintptr_t>(from) | reinterpret_cast<uintptr_t>(to)) % (2 * plan.real_bytes()) != 0)
        return CUFFT_INVALID_VALUE;
    direction = plan.from_real ? CUFFT_FORWARD : plan.to_real ? CUFFT_INVERSE : direction;
    Work work{__func__, [=] {
                  REQUIRE(*plan.exists, "cuFFT: a plan was destroyed before its work ran");
                  std::fill_n(plan.workspace, WORKSPACE_BYTES, '\xff');
                  if (plan.is_double)
                      transform(plan, static_cast<double *>(from), static_cast<double *>(to), direction);
                  else
                      transform(plan, static_cast<float *>(from), static_cast<float *>(to), direction);
              }};
    work.claim(from, plan.lines() * plan.reals(plan.from_real) * plan.real_bytes(), plan.device, "the input");
    work.claim(to, plan.lines() * plan.reals(plan.to_real) * plan.real_bytes(), plan.device, "the output");
    work.claim(plan.workspace, WORKSPACE_BYTES, plan.device, "the workspace");
    return enqueue(plan.stream, std::move(work)) ? CUFFT_EXEC_FAILED : CUFFT_SUCCESS;
}
