// Runs one kernel without XLA, so that it can run under an emulator or a sanitizer.
//
//   driver SET THREADS product|attend < request > result
//
// A request is a series of int64 sizes and of arrays, each of which follows its number of bytes.
#include <cstddef>
#include <cstdint>
#include <deque>
#include <functional>
#include <iostream>
#include <string>
#include <thread>
#include <utility>
#include <vector>

#include "attention.h"
#include "parallel.h"
#include "product.h"

namespace {

class Request {
 public:
  static std::int64_t Size() {
    std::int64_t size = 0;
    std::cin.read(reinterpret_cast<char*>(&size), sizeof size);
    return size;
  }
  // Each array has an allocation of its exact size, so that a sanitizer sees any read beyond it.
  template <class T>
  const T* Array() {
    std::vector<char>& bytes = arrays_.emplace_back(Size());
    std::cin.read(bytes.data(), static_cast<std::streamsize>(bytes.size()));
    return bytes.empty() ? nullptr : reinterpret_cast<const T*>(bytes.data());
  }

 private:
  std::deque<std::vector<char>> arrays_;
};

std::vector<float> RunProduct(const dempt::InstructionSet& set, const dempt::Threads& threads) {
  Request request;
  dempt::Product product = {request.Array<float>(),
                            nullptr,
                            Request::Size(),
                            {request.Array<std::uint8_t>(), request.Array<std::int8_t>(),
                             Request::Size(), Request::Size()},
                            Request::Size() != 0,
                            Request::Size() != 0};
  std::vector<float> result(product.rows *
                            (product.transposed ? product.matrix.inputs : product.matrix.outputs));
  product.y = result.data();
  Multiply(set, product, threads);
  return result;
}

std::vector<float> RunAttention(const dempt::InstructionSet& set, const dempt::Threads& threads) {
  Request request;
  dempt::Step step = {request.Array<float>(), nullptr,         Request::Size(), Request::Size(),
                      Request::Size(),        Request::Size(), Request::Size(), {}};
  for (std::int64_t left = Request::Size(); left > 0; --left) {
    step.segments.push_back({request.Array<float>(), request.Array<float>(), Request::Size(),
                             Request::Size(), request.Array<std::uint8_t>(), Request::Size(),
                             Request::Size()});
  }
  std::vector<float> result(step.rows * step.kv_heads * step.queries * step.group * step.head_dim);
  step.mixed = result.data();
  Attend(set, step, threads);
  return result;
}

}  // namespace

int main(int count, char** values) {
  const std::vector<std::string> arguments(values, values + count);
  const dempt::InstructionSet* set = dempt::FindInstructionSet(arguments.at(1));
  if (set == nullptr) {
    return 2;
  }
  std::vector<std::thread> helpers;
  const dempt::Threads threads = {std::stoi(arguments.at(2)), [&](std::function<void()> work) {
                                    helpers.emplace_back(std::move(work));
                                  }};
  const auto result =
      arguments.at(3) == "product" ? RunProduct(*set, threads) : RunAttention(*set, threads);
  for (std::thread& helper : helpers) {
    helper.join();
  }
  std::cout.write(reinterpret_cast<const char*>(result.data()),
                  static_cast<std::streamsize>(result.size() * sizeof(float)));
}
