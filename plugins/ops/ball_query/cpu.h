// Compiled as part of ops/knn/cpu.cpp, so that the library holds their tree's code only once.
#pragma once

#include "ops/ball_query/ball_searcher.h"

namespace edge3d {

template <>
void ball_query_cpu<kIsa>(const BallQueryProblem& problem, const Threads& threads) {
  const auto answer = [&](const SearchedCloud& cloud, const auto& queries) {
    thread_local BallSearcher thread_searcher;
    BallSearcher& searcher = thread_searcher;
    searcher.start(problem);
    searcher.answer(cloud, queries);
  };
  constexpr int kScanned = BallSearcher::kScannedPoints;
  for_each_query(problem, {.scanned = kScanned, .unsorted = 0, .head = kScanned}, threads, answer,
                 answer);
}

}  // namespace edge3d
