// The file beside a process's log that holds its last collectives. docs/reference/formats.md describes it.
#pragma once

namespace devguard {

// It takes the place of the log's ".jsonl".
inline constexpr const char* kCollectivesSuffix = ".collectives.jsonl";

}  // namespace devguard
