#include "product.h"

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <memory>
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
// The work that repays waking a thread: in weights for a product, and in inputs for encoding.
constexpr std::int64_t kTaskWeights = std::int64_t{1} << 17;
constexpr std::int64_t kSharedInputs = std::int64_t{1} << 16;

struct Panel {
  const std::uint8_t* weights;
  const std::int8_t* scales;
};

Panel PanelOf(const Matrix& matrix, std::int64_t number) {
  const std::int64_t first = number * kPanel * Padded(matrix.inputs);
  if (matrix.scales == nullptr) {
    return {matrix.weights + first, nullptr};
  }
  return {matrix.weights + (first / 2), matrix.scales + (first / kInt4Group)};
}

// Builds a panel of the transposed matrix, in int8, in the `buffer`.
Panel TransposedPanelOf(const InstructionSet& set, const Matrix& matrix, std::int64_t number,
                        std::vector<std::uint8_t>& buffer) {
  buffer.resize(Padded(matrix.outputs) * kPanel);
  for (std::int64_t source = 0; source < Padded(matrix.outputs) / kPanel; ++source) {
    const Panel panel = PanelOf(matrix, source);
    set.transpose(panel.weights, panel.scales, number * kPanel, &buffer[source * kPanel * kPanel]);
  }
  return {buffer.data(), nullptr};
}

const Kernel& KernelFor(const InstructionSet& set, const Product& product) {
  if (product.matrix.scales != nullptr && !product.transposed) {
    return set.int4;
  }
  return product.rounds_inputs ? set.int8_rounded : set.int8;
}

}  // namespace

const InstructionSet* FindInstructionSet([[maybe_unused]] std::string_view name) {
#if defined(__x86_64__)
  if (name == "avx512_vnni" && __builtin_cpu_supports("avx512vnni") &&
      __builtin_cpu_supports("avx512bw") && __builtin_cpu_supports("avx512vl")) {
    return &kAvx512Vnni;
  }
  if (name == "avx2" && __builtin_cpu_supports("avx2")) {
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

void Multiply(const InstructionSet& set, const Product& product, const Threads& threads) {
  const Matrix& matrix = product.matrix;
  const Kernel& kernel = KernelFor(set, product);
  const std::int64_t width = product.transposed ? matrix.outputs : matrix.inputs;
  const std::int64_t columns = product.transposed ? matrix.inputs : matrix.outputs;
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
    kernel.encode(product.x + (row * width), rows_from(row), width, &encoded[row * row_bytes]);
  });

  const std::int64_t block_rows = product.transposed ? kTransposedBlockRows : kBlockRows;
  const std::int64_t panels = DivideUp(columns, kPanel);
  const std::int64_t task_panels = DivideUp(kTaskWeights, width * kPanel);
  const std::int64_t block_tasks = DivideUp(panels, task_panels);
  const float factor = product.transposed && matrix.scales != nullptr ? kTransposedInt4Divisor : 1;
  ParallelFor(threads, DivideUp(product.rows, block_rows) * block_tasks, [&](std::int64_t task) {
    const std::int64_t first_row = task / block_tasks * block_rows;
    const std::int64_t end_row = std::min(first_row + block_rows, product.rows);
    const std::int64_t first_panel = task % block_tasks * task_panels;
    std::vector<std::uint8_t> buffer;
    for (auto number = first_panel; number < std::min(first_panel + task_panels, panels);
         ++number) {
      const Panel panel = product.transposed ? TransposedPanelOf(set, matrix, number, buffer)
                                             : PanelOf(matrix, number);
      const std::int64_t column = number * kPanel;
      for (auto row = first_row; row < end_row; row += kernel.tile_rows) {
        kernel.multiply({panel.weights, panel.scales, &encoded[row * row_bytes], groups,
                         rows_from(row), product.y + (row * columns) + column, columns,
                         std::min<std::int64_t>(kPanel, columns - column), factor});
      }
    }
  });
}

}  // namespace dempt
