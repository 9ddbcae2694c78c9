#include "product.h"

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <numeric>
#include <string_view>
#include <vector>

#include "instruction_set.h"
#include "parallel.h"

#if defined(__aarch64__) && defined(__linux__)
#include <sys/auxv.h>
#endif

namespace dempt {
namespace {

// The rows that pass each panel while it is in the cache. Transposing a panel costs more than
// fetching it, so more rows share that. Every kernel's `tile_rows` divides both.
constexpr std::int64_t kBlockRows = 96;
constexpr std::int64_t kTransposedBlockRows = 384;
// The tasks of one block for each thread. Each starts with weights that nothing has fetched.
constexpr std::int64_t kThreadTasks = 4;
// How many bytes ahead a tile fetches its own weights.
constexpr std::int64_t kPrefetched = 2048;
// The work that repays waking a thread: in weights for a product, and in inputs for encoding.
constexpr std::int64_t kTaskWeights = std::int64_t{1} << 17;
constexpr std::int64_t kSharedInputs = std::int64_t{1} << 16;

bool HasFloats(const Matrix& matrix) { return matrix.bits > 8; }

// The length of a row of `x`, and of `y`.
std::int64_t WidthOf(const Product& product) {
  return product.transposed ? product.matrix.outputs : product.matrix.inputs;
}
std::int64_t ColumnsOf(const Product& product) {
  return product.transposed ? Padded(product.matrix.inputs) : product.matrix.outputs;
}

Panels PanelsFrom(const Matrix& matrix, std::int64_t number) {
  const std::int64_t weights = kPanel * Padded(matrix.inputs);
  const std::int64_t bytes = weights * matrix.bits / 8;
  return {matrix.weights + (number * bytes),
          matrix.bits == 4 ? matrix.scales + (number * weights / kInt4Group) : nullptr, bytes};
}

Transposer TransposerFor(const InstructionSet& set, const Matrix& matrix) {
  if (HasFloats(matrix)) {
    return matrix.bits == 32 ? set.transpose_float32 : set.transpose_bfloat16;
  }
  return set.transpose_integers;
}

// Builds a tile's panels of the transposed matrix, in float32 or int8. They last until the thread
// builds the next.
Panels TransposedPanelsFrom(const InstructionSet& set, const Matrix& matrix, std::int64_t number) {
  struct alignas(kLine) Line {
    std::uint8_t bytes[kLine];
  };
  constexpr std::int64_t kAhead = 4;  // No CPU foresees the jump from one panel to the next.
  thread_local std::vector<Line> buffer;
  const std::int64_t lines = HasFloats(matrix) ? kPanel : kPanel / kQuad;
  const std::int64_t sources = Padded(matrix.outputs) / kPanel;
  const std::int64_t bytes = std::int64_t{kPanel} * kPanel * matrix.bits / 8;
  const Transposer transpose = TransposerFor(set, matrix);
  buffer.resize(std::max<std::size_t>(buffer.size(), set.tile_panels * sources * lines));
  for (std::int64_t source = 0; source < sources; ++source) {
    const Panels ahead = PanelsFrom(matrix, std::min(source + kAhead, sources - 1));
    for (std::int64_t byte = 0; byte < set.tile_panels * bytes; byte += kLine) {
      __builtin_prefetch(ahead.weights + (number * bytes) + byte);
    }
    const Panels own = PanelsFrom(matrix, source);
    for (std::int64_t panel = 0; panel < set.tile_panels; ++panel) {
      transpose(own.weights, own.scales, (number + panel) * kPanel,
                reinterpret_cast<std::uint8_t*>(&buffer[((panel * sources) + source) * lines]));
    }
  }
  return {reinterpret_cast<const std::uint8_t*>(buffer.data()), nullptr, sources * lines * kLine};
}

const Kernel& KernelFor(const InstructionSet& set, const Product& product) {
  if (HasFloats(product.matrix)) {
    return product.matrix.bits == 16 && !product.transposed ? set.bfloat16 : set.float32;
  }
  if (product.matrix.bits == 4 && !product.transposed) {
    return set.int4;
  }
  // Transposed int4 weights are rounded again, which leaves no room for coarse inputs.
  const bool is_too_coarse = set.int8_rounded.is_coarse && product.matrix.bits == 4;
  return product.rounds_inputs && !is_too_coarse ? set.int8_rounded : set.int8;
}

// Encodes some rows of the product's inputs, which an int8 matrix takes rotated.
void EncodeRows(const InstructionSet& set, const Product& product, std::int64_t first,
                std::int64_t rows, std::byte* encoded) {
  const Kernel& kernel = KernelFor(set, product);
  const std::int64_t width = WidthOf(product);
  const float* x = product.x + (first * width);
  if (product.transposed || product.matrix.bits != 8) {
    kernel.encode(x, rows, width, encoded);
    return;
  }
  thread_local std::vector<float> rotated;
  rotated.resize(std::max<std::size_t>(rotated.size(), rows * Padded(width)));
  for (std::int64_t row = 0; row < rows; ++row) {
    float* own = &rotated[row * Padded(width)];
    std::fill_n(std::copy_n(x + (row * width), width, own), Padded(width) - width, 0.0F);
    set.rotate(own, Padded(width));
  }
  kernel.encode(rotated.data(), rows, Padded(width), encoded);
}

}  // namespace

const InstructionSet* FindInstructionSet([[maybe_unused]] std::string_view name) {
#if defined(__x86_64__)
  if (name == "avx512_vnni" && __builtin_cpu_supports("avx512vnni") &&
      __builtin_cpu_supports("avx512bw") && __builtin_cpu_supports("avx512vl")) {
    return &kAvx512Vnni;
  }
  if (name == "avx2" && __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma")) {
    return &kAvx2;
  }
#elif defined(__aarch64__) && defined(__linux__)
  if (name == "neon_dot" && (getauxval(AT_HWCAP) & HWCAP_ASIMDDP) != 0) {
    return &kNeonDot;
  }
#elif defined(__aarch64__) && defined(__APPLE__)
  if (name == "neon_dot") {
    return &kNeonDot;
  }
#endif
  return nullptr;
}

namespace {

// Where the first tile starts to prefetch, its step, and how much further on each next tile starts.
struct Prefetch {
  const std::uint8_t* ahead;
  std::int64_t step;
  std::int64_t share;
};

// Several tiles share the fetching of the next panels, so that memory is never idle.
Prefetch PrefetchFor(const InstructionSet& set, const Panels& panels, std::int64_t tiles) {
  if (tiles == 1) {
    return {panels.weights + kPrefetched, kLine, 0};
  }
  const std::int64_t step = DivideUp(kLine, tiles);
  return {panels.weights + (set.tile_panels * panels.bytes), step, panels.bytes / kLine * step};
}

void MultiplyEveryRow(const InstructionSet& set, const Product& product, const Threads& threads) {
  const Matrix& matrix = product.matrix;
  const Kernel& kernel = KernelFor(set, product);
  const std::int64_t width = WidthOf(product);
  const std::int64_t columns = ColumnsOf(product);
  const std::int64_t groups = DivideUp(width, kernel.group);
  const std::int64_t row_bytes = groups * kernel.group_bytes;
  const auto rows_from = [&](std::int64_t row) {
    return std::min(kernel.tile_rows, product.rows - row);
  };

  // Unlike a vector, this is not filled with zeros first.
  const std::unique_ptr<std::byte[]> encoded(new std::byte[product.rows * row_bytes]);
  const Threads encoders = product.rows * width < kSharedInputs ? Threads{1, nullptr} : threads;
  ParallelFor(encoders, DivideUp(product.rows, kernel.tile_rows), [&](std::int64_t tile) {
    const std::int64_t row = tile * kernel.tile_rows;
    EncodeRows(set, product, row, rows_from(row), &encoded[row * row_bytes]);
  });

  const std::int64_t block_rows = product.transposed ? kTransposedBlockRows : kBlockRows;
  const std::int64_t tile_columns = set.tile_panels * kPanel;
  const std::int64_t task_columns =
      Padded(std::max(DivideUp(kTaskWeights, width), columns / (threads.count * kThreadTasks)));
  const std::int64_t block_tasks = DivideUp(columns, task_columns);
  const float factor = product.transposed && matrix.bits == 4 ? kTransposedInt4Divisor : 1;
  const bool is_rotated = product.transposed && matrix.bits == 8;
  ParallelFor(threads, DivideUp(product.rows, block_rows) * block_tasks, [&](std::int64_t task) {
    const std::int64_t first_row = task / block_tasks * block_rows;
    const std::int64_t end_row = std::min(first_row + block_rows, product.rows);
    const std::int64_t first_column = task % block_tasks * task_columns;
    const std::int64_t end_column = std::min(first_column + task_columns, columns);
    for (auto column = first_column; column < end_column; column += tile_columns) {
      const Panels panels = product.transposed ? TransposedPanelsFrom(set, matrix, column / kPanel)
                                               : PanelsFrom(matrix, column / kPanel);
      const std::int64_t tiles = DivideUp(end_row - first_row, kernel.tile_rows);
      const bool has_next = !product.transposed && column + tile_columns < end_column;
      auto [ahead, step, share] = PrefetchFor(set, panels, has_next ? tiles : 1);
      for (auto row = first_row; row < end_row; row += kernel.tile_rows, ahead += share) {
        kernel.multiply({panels, ahead, step, &encoded[row * row_bytes], groups, rows_from(row),
                         product.y + (row * columns) + column, columns,
                         std::min(tile_columns, columns - column), factor});
      }
    }
    for (auto row = first_row; is_rotated && row < end_row; ++row) {
      set.rotate(product.y + (row * columns) + first_column, end_column - first_column);
    }
  });
}

// Whether one value has so much of the row's energy that its rounding would drown the others.
bool HasOutlier(const float* x, std::int64_t width) {
  constexpr float kLargestShare = 0.9F;
  constexpr int kLanes = 16;  // Separate sums let the compiler use vectors.
  float peaks[kLanes] = {};
  float sums[kLanes] = {};
  const auto add = [&](int lane, float value) {
    peaks[lane] = std::max(peaks[lane], value * value);
    sums[lane] += value * value;
  };
  std::int64_t first = 0;
  for (; first + kLanes <= width; first += kLanes) {
#pragma GCC unroll 1
    for (int lane = 0; lane < kLanes; ++lane) {
      add(lane, x[first + lane]);
    }
  }
  for (; first < width; ++first) {
    add(0, x[first]);
  }
  return *std::max_element(peaks, peaks + kLanes) >
         kLargestShare * std::accumulate(sums, sums + kLanes, 0.0F);
}

using Rows = std::vector<std::int64_t>;

// Multiplies only these rows of `x`, and writes their results one after another from `y` on.
void MultiplySomeRows(const InstructionSet& set, Product product, const Rows& rows,
                      const Threads& threads) {
  const std::int64_t width = WidthOf(product);
  const auto count = static_cast<std::int64_t>(rows.size());
  std::unique_ptr<float[]> gathered;
  if (count < product.rows) {
    gathered.reset(new float[count * width]);
    for (std::int64_t row = 0; row < count; ++row) {
      std::copy_n(product.x + (rows[row] * width), width, &gathered[row * width]);
    }
    product.x = gathered.get();
    product.rows = count;
  }
  MultiplyEveryRow(set, product, threads);
}

// Moves the results at the top of `y` down to their own `rows`, and fills the others with zeros.
void Spread(const Product& product, const Rows& rows) {
  const std::int64_t columns = ColumnsOf(product);
  auto last = static_cast<std::int64_t>(rows.size()) - 1;
  for (std::int64_t row = product.rows - 1; row > last; --row) {
    if (last >= 0 && rows[last] == row) {
      std::copy_n(product.y + (last-- * columns), columns, product.y + (row * columns));
    } else {
      std::fill_n(product.y + (row * columns), columns, 0.0F);
    }
  }
}

}  // namespace

void Multiply(const InstructionSet& set, const Product& product, const Threads& threads) {
  const std::int64_t width = WidthOf(product);
  // Only rotated inputs suffer from an outlier in this way: it makes all of its group large.
  const bool checks_outliers = !product.transposed && KernelFor(set, product).is_coarse;
  Rows ordinary;
  Rows with_outlier;
  for (std::int64_t row = 0; row < product.rows; ++row) {
    const float* x = product.x + (row * width);
    if (std::any_of(x, x + width, [](float value) { return value != 0; })) {
      (checks_outliers && HasOutlier(x, width) ? with_outlier : ordinary).push_back(row);
    }
  }
  MultiplySomeRows(set, product, ordinary, threads);
  Spread(product, ordinary);
  if (with_outlier.empty()) {
    return;
  }

  const std::int64_t columns = ColumnsOf(product);
  std::vector<float> results(with_outlier.size() * columns);
  Product wide = product;
  wide.y = results.data();
  wide.rounds_inputs = false;
  MultiplySomeRows(set, wide, with_outlier, threads);
  const float* result = results.data();
  for (const std::int64_t row : with_outlier) {
    std::copy_n(result, columns, product.y + (row * columns));
    result += columns;
  }
}

}  // namespace dempt
