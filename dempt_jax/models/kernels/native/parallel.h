// Shares out numbered tasks between the calling thread and a pool.
#pragma once

#include <algorithm>
#include <atomic>
#include <cstdint>
#include <functional>
#include <memory>
#include <thread>

namespace dempt {

struct Threads {
  std::int64_t count;  // With the caller.
  std::function<void(std::function<void()>)> schedule;
};

// Runs `task(0)` to `task(tasks - 1)`. The caller waits only for tasks that a helper has begun, so
// a pool that is busy, perhaps with this very call, cannot block it.
inline void ParallelFor(const Threads& threads, std::int64_t tasks,
                        const std::function<void(std::int64_t)>& task) {
  struct Progress {
    std::atomic<std::int64_t> begun{0};
    std::atomic<std::int64_t> done{0};
  };
  // A helper may start after the call has returned. It then finds no task, and never uses `task`.
  const auto progress = std::make_shared<Progress>();
  const auto work = [progress, tasks, run = &task] {
    for (auto number = progress->begun++; number < tasks; number = progress->begun++) {
      (*run)(number);
      ++progress->done;
    }
  };
  for (std::int64_t helper = 1; helper < std::min(threads.count, tasks); ++helper) {
    threads.schedule(work);
  }
  work();
  while (progress->done < tasks) {
    std::this_thread::yield();
  }
}

}  // namespace dempt
