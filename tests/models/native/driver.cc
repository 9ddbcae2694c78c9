// Runs one kernel without XLA, so that it can run under an emulator or a sanitizer.
//
//   driver SET THREADS product|step|sequences < request > result
//
// A request is a series of int64 sizes and of arrays, each of which follows its number of bytes.
#include <cstddef>
#include <cstdint>
#include <deque>
#include <functional>
#include <iostream>
#include <map>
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
                             Request::Size(), Request::Size(), Request::Size()},
                            Request::Size() != 0,
                            Request::Size() != 0};
  std::vector<float> result(product.rows * (product.transposed
                                                ? dempt::Padded(product.matrix.inputs)
                                                : product.matrix.outputs));
  product.y = result.data();
  Multiply(set, product, threads);
  return result;
}

std::vector<float> RunStep(const dempt::InstructionSet& set, const dempt::Threads& threads) {
  Request request;
  dempt::Step step = {request.Array<float>(), nullptr,         Request::Size(), Request::Size(),
                      Request::Size(),        Request::Size(), Request::Size(), {}};
  for (std::int64_t left = Request::Size(); left > 0; --left) {
    step.segments.push_back({request.Array<std::byte>(), request.Array<std::byte>(),
                             Request::Size(), Request::Size(), Request::Size(),
                             request.Array<std::uint8_t>(), Request::Size(), Request::Size()});
  }
  std::vector<float> result(step.rows * step.kv_heads * step.queries * step.group * step.head_dim);
  step.mixed = result.data();
  Attend(set, step, threads);
  return result;
}

// Returns the result, and then the gradients of the queries, keys and values.
std::vector<float> RunSequences(const dempt::InstructionSet& set, const dempt::Threads& threads) {
  Request request;
  const dempt::Sequences s = {request.Array<float>(), request.Array<float>(),
                              request.Array<float>(), request.Array<std::uint8_t>(),
                              Request::Size(),        Request::Size(),
                              Request::Size(),        Request::Size(),
                              Request::Size(),        Request::Size()};
  std::vector<float> mixed(s.rows * s.queries * s.heads * s.head_dim);
  std::vector<float> of_query(mixed.size());
  std::vector<float> of_key(s.rows * s.heads * s.keys * s.head_dim);
  std::vector<float> of_value(of_key.size());
  Attend(set, s, mixed.data(), threads);
  const float* of_mixed = request.Array<float>();
  std::vector<float> means(mixed.size() / s.head_dim);
  for (std::size_t i = 0; i < mixed.size(); ++i) {
    means[i / s.head_dim] += mixed[i] * of_mixed[i];
  }
  Differentiate(set, s, {of_mixed, means.data(), of_query.data(), of_key.data(), of_value.data()},
                threads);
  for (const auto* part : {&of_query, &of_key, &of_value}) {
    mixed.insert(mixed.end(), part->begin(), part->end());
  }
  return mixed;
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
  const std::map<std::string, decltype(&RunProduct)> kernels = {
      {"product", RunProduct}, {"step", RunStep}, {"sequences", RunSequences}};
  const auto result = kernels.at(arguments.at(3))(*set, threads);
  for (std::thread& helper : helpers) {
    helper.join();
  }
  std::cout.write(reinterpret_cast<const char*>(result.data()),
                  static_cast<std::streamsize>(result.size() * sizeof(float)));
}
