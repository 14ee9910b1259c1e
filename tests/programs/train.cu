// train [STEPS]: trains a three-layer classifier with Adam, on noisy copies of ten patterns.
//
// It has three common faults, for a profiler to find. Each step uploads its batch from pageable
// memory, allocates its gradient buffers afresh, and stops to read the loss back.
#include "check.h"

#include <nvtx3/nvToolsExt.h>

#include <cmath>
#include <random>
#include <string>
#include <vector>

constexpr int batch_size = 512, features = 784, hidden = 1024, classes = 10;
constexpr int batches_per_epoch = 8;
constexpr int tile = 16, block_size = 256;

// C = A B, for row-major matrices of m x k and k x n, either of which may be stored transposed.
template <bool TransposeA, bool TransposeB>
__global__ void sgemm(const float *a, const float *b, float *c, int m, int n, int k)
{
    __shared__ float a_tile[tile][tile], b_tile[tile][tile];
    int x = threadIdx.x, y = threadIdx.y;
    int row = blockIdx.y * tile + y, column = blockIdx.x * tile + x;

    float sum = 0;
    for (int base = 0; base < k; base += tile) {
        int ak = base + x, bk = base + y;
        a_tile[y][x] = row < m && ak < k ? a[TransposeA ? ak * m + row : row * k + ak] : 0;
        b_tile[y][x] = column < n && bk < k ? b[TransposeB ? column * k + bk : bk * n + column] : 0;
        __syncthreads();
        for (int i = 0; i < tile; i++)
            sum += a_tile[y][i] * b_tile[i][x];
        __syncthreads();
    }
    if (row < m && column < n)
        c[row * n + column] = sum;
}

struct Relu {
    __device__ static float apply(float x)
    {
        return fmaxf(x, 0);
    }
};

struct Identity {
    __device__ static float apply(float x)
    {
        return x;
    }
};

template <typename Activation>
__global__ void add_bias(float *values, const float *bias, int count, int width)
{
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i < count)
        values[i] = Activation::apply(values[i] + bias[i % width]);
}

__global__ void relu_backward(float *gradient, const float *output, int count)
{
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i < count && output[i] <= 0)
        gradient[i] = 0;
}

__global__ void reduce_columns(const float *matrix, float *sums, int rows, int width)
{
    int column = blockIdx.x * blockDim.x + threadIdx.x;
    if (column >= width)
        return;
    float sum = 0;
    for (int row = 0; row < rows; row++)
        sum += matrix[row * width + column];
    sums[column] = sum;
}

// Adds the mean loss to `loss`, and turns the logits into its gradient. One thread per example.
template <int Classes>
__global__ void softmax_cross_entropy(float *logits, const int *labels, float *loss, int rows)
{
    int row = blockIdx.x * blockDim.x + threadIdx.x;
    if (row >= rows)
        return;
    float *z = logits + row * Classes;
    float largest = z[0], total = 0;
    for (int i = 1; i < Classes; i++)
        largest = fmaxf(largest, z[i]);
    for (int i = 0; i < Classes; i++)
        total += expf(z[i] - largest);

    atomicAdd(loss, (logf(total) + largest - z[labels[row]]) / rows);
    for (int i = 0; i < Classes; i++)
        z[i] = (expf(z[i] - largest) / total - (i == labels[row])) / rows;
}

constexpr float learning_rate = 1e-3f, beta1 = 0.9f, beta2 = 0.999f, epsilon = 1e-8f;

__global__ void adam_update(float *value, const float *gradient, float *mean, float *variance,
                            float step_size, int count)
{
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i >= count)
        return;
    mean[i] = beta1 * mean[i] + (1 - beta1) * gradient[i];
    variance[i] = beta2 * variance[i] + (1 - beta2) * gradient[i] * gradient[i];
    value[i] -= step_size * mean[i] / (sqrtf(variance[i]) + epsilon);
}

static int blocks_for(int count, int size = block_size)
{
    return (count + size - 1) / size;
}

template <bool TransposeA, bool TransposeB>
void matmul(const float *a, const float *b, float *c, int m, int n, int k, cudaStream_t stream)
{
    dim3 grid(blocks_for(n, tile), blocks_for(m, tile));
    sgemm<TransposeA, TransposeB><<<grid, dim3(tile, tile), 0, stream>>>(a, b, c, m, n, k);
}

struct Range {
    explicit Range(const std::string &name)
    {
        nvtxRangePushA(name.c_str());
    }
    ~Range()
    {
        nvtxRangePop();
    }
};

template <typename T> struct DeviceArray {
    T *data;
    int count;

    explicit DeviceArray(int count) : count(count)
    {
        CHECK(cudaMalloc(&data, bytes()));
    }
    DeviceArray(const DeviceArray &) = delete;
    ~DeviceArray()
    {
        CHECK(cudaFree(data));
    }
    size_t bytes() const
    {
        return count * sizeof(T);
    }
    void clear(cudaStream_t stream)
    {
        CHECK(cudaMemsetAsync(data, 0, bytes(), stream));
    }
    void upload(const T *source, cudaStream_t stream)
    {
        CHECK(cudaMemcpyAsync(data, source, bytes(), cudaMemcpyHostToDevice, stream));
    }
};

static std::minstd_rand random_numbers;

static float random_within(float limit)
{
    return std::uniform_real_distribution<float>(-limit, limit)(random_numbers);
}

struct Parameter {
    DeviceArray<float> value, gradient, mean, variance;

    Parameter(int count, float limit, cudaStream_t stream)
        : value(count), gradient(count), mean(count), variance(count)
    {
        std::vector<float> initial(count);
        for (float &x : initial)
            x = random_within(limit);
        value.upload(initial.data(), stream);
        mean.clear(stream);
        variance.clear(stream);
    }

    void update(float step_size, cudaStream_t stream)
    {
        adam_update<<<blocks_for(value.count), block_size, 0, stream>>>(
            value.data, gradient.data, mean.data, variance.data, step_size, value.count);
    }
};

struct Linear {
    int inputs, outputs;
    cudaStream_t stream;
    Parameter weight, bias;
    DeviceArray<float> output;
    const float *input = nullptr;

    Linear(int inputs, int outputs, cudaStream_t stream)
        : inputs(inputs), outputs(outputs), stream(stream),
          weight(inputs * outputs, std::sqrt(6.0f / inputs), stream), bias(outputs, 0, stream),
          output(batch_size * outputs)
    {
    }

    template <typename Activation> float *forward(const float *x)
    {
        input = x;
        matmul<false, false>(x, weight.value.data, output.data, batch_size, outputs, inputs,
                             stream);
        add_bias<Activation><<<blocks_for(output.count), block_size, 0, stream>>>(
            output.data, bias.value.data, output.count, outputs);
        return output.data;
    }

    void parameter_gradients(const float *dy)
    {
        matmul<true, false>(input, dy, weight.gradient.data, inputs, outputs, batch_size, stream);
        reduce_columns<<<blocks_for(outputs), block_size, 0, stream>>>(dy, bias.gradient.data,
                                                                       batch_size, outputs);
    }

    // Carries the gradient through this layer and the ReLU that fed it.
    void input_gradient(const float *dy, DeviceArray<float> &dx)
    {
        matmul<false, true>(dy, weight.value.data, dx.data, batch_size, inputs, outputs, stream);
        relu_backward<<<blocks_for(dx.count), block_size, 0, stream>>>(dx.data, input, dx.count);
    }
};

struct Model {
    Linear first, second, head;

    explicit Model(cudaStream_t stream)
        : first(features, hidden, stream), second(hidden, hidden, stream),
          head(hidden, classes, stream)
    {
    }

    float *forward(const float *images)
    {
        Range range("forward");
        float *x = first.forward<Relu>(images);
        x = second.forward<Relu>(x);
        return head.forward<Identity>(x);
    }

    void backward(const float *logit_gradient)
    {
        Range range("backward");
        DeviceArray<float> second_gradient(second.output.count), first_gradient(first.output.count);
        head.parameter_gradients(logit_gradient);
        head.input_gradient(logit_gradient, second_gradient);
        second.parameter_gradients(second_gradient.data);
        second.input_gradient(second_gradient.data, first_gradient);
        first.parameter_gradients(first_gradient.data);
    }

    void apply_gradients(int step)
    {
        Range range("optimizer");
        float step_size = learning_rate * std::sqrt(1 - std::pow(beta2, step + 1)) /
                          (1 - std::pow(beta1, step + 1));
        for (Linear *layer : {&first, &second, &head}) {
            layer->weight.update(step_size, layer->stream);
            layer->bias.update(step_size, layer->stream);
        }
    }
};

struct DataLoader {
    std::vector<float> all_images;
    std::vector<int> all_labels;
    DeviceArray<float> images{batch_size * features};
    DeviceArray<int> labels{batch_size};
    cudaStream_t stream;
    cudaEvent_t uploaded;

    DataLoader()
    {
        CHECK(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking));
        CHECK(cudaEventCreateWithFlags(&uploaded, cudaEventDisableTiming));
        std::vector<float> patterns(classes * features);
        for (float &x : patterns)
            x = random_within(0.2f);
        for (int i = 0; i < batches_per_epoch * batch_size; i++) {
            all_labels.push_back(i % classes);
            for (int j = 0; j < features; j++)
                all_images.push_back(patterns[i % classes * features + j] + random_within(1));
        }
    }

    // The previous batch is done with, since its step waited for the loss.
    void load_batch(int step, cudaStream_t consumer)
    {
        Range range("load batch");
        size_t first = step % batches_per_epoch * batch_size;
        images.upload(&all_images[first * features], stream);
        labels.upload(&all_labels[first], stream);
        CHECK(cudaEventRecord(uploaded, stream));
        CHECK(cudaStreamWaitEvent(consumer, uploaded));
    }
};

struct Trainer {
    cudaStream_t stream;
    DataLoader loader;
    Model model{stream};
    DeviceArray<float> loss{1};

    explicit Trainer(cudaStream_t stream) : stream(stream)
    {
    }

    void compute_loss(float *logits)
    {
        Range range("loss");
        loss.clear(stream);
        softmax_cross_entropy<classes><<<blocks_for(batch_size), block_size, 0, stream>>>(
            logits, loader.labels.data, loss.data, batch_size);
    }

    float read_loss()
    {
        float value = NAN; // which it stays on the simulator, where no kernel runs
        CHECK(cudaMemcpy(&value, loss.data, sizeof value, cudaMemcpyDeviceToHost));
        return value;
    }

    float train_step(int step)
    {
        Range range("step " + std::to_string(step));
        loader.load_batch(step, stream);
        float *logits = model.forward(loader.images.data);
        compute_loss(logits);
        model.backward(logits);
        model.apply_gradients(step);
        CHECK(cudaGetLastError());
        return read_loss();
    }
};

int main(int argc, char **argv)
{
    int steps = argc > 1 ? atoi(argv[1]) : 500;
    cudaDeviceProp device;
    cudaStream_t stream;
    CHECK(cudaGetDeviceProperties(&device, 0));
    CHECK(cudaStreamCreate(&stream));

    Trainer trainer(stream);
    float loss = NAN;
    for (int step = 0; step < steps; step++)
        loss = trainer.train_step(step);

    printf("%d steps on %s", steps, device.name);
    if (!std::isnan(loss))
        printf(", final loss %.4g", loss);
    printf("\n");
}
