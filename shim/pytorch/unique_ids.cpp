#include "shim/pytorch/unique_ids.h"

#include <algorithm>

#include "shim/base/hash.h"
#include "shim/output/notices.h"
#include "shim/report/collective_log.h"
#include "shim/state/collective_history.h"
#include "shim/tensors/parts.h"

namespace devguard::pytorch {
namespace {

// The key ends in the communicator's number in its group, or in the two ranks of a pair.
bool is_of_unique_id(std::string_view key) {
  const std::size_t number = key.find_last_not_of("0123456789:") + 1;
  const auto is_before_number = [&](std::string_view prefix) { return key.substr(0, number).ends_with(prefix); };
  return is_on(Part::kUniqueIds) && number < key.size() &&
         std::ranges::any_of(relied::kUniqueIdPrefixes, is_before_number);
}

}  // namespace

void start_store_wait(std::string_view key) noexcept {
  if (!is_of_unique_id(key)) return;
  without_throwing([&] {
    collectives::start_id_wait(hash_text(key));
    watch_collectives();
  });
}

void note_store_key(std::string_view key) noexcept {
  if (is_of_unique_id(key)) without_throwing([&] { collectives::note_id_key(hash_text(key)); });
}

}  // namespace devguard::pytorch
