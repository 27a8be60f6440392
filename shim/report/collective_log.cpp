#include "shim/report/collective_log.h"

#include <pthread.h>

#include <algorithm>
#include <csignal>
#include <cstdio>
#include <ctime>
#include <set>
#include <span>
#include <tuple>
#include <utility>

#include "shim/base/lock.h"
#include "shim/base/options.h"
#include "shim/output/log.h"
#include "shim/output/notices.h"
#include "shim/report/finding_json.h"
#include "shim/report/symbolizer.h"
#include "shim/state/collective_history.h"
#include "shim/state/thread_state.h"
#include "tools/schema/collectives.h"

namespace devguard {
namespace {

using collectives::History;
using collectives::Made;
using collectives::Member;

constexpr timespec kTick{0, 250'000'000};
// A thread is blocked once it has been in one call for so many ticks.
constexpr int kBlockedTicks = 4;
// A job whose steps are long pauses all the time. After so many harmless pauses, each doubles the length that counts.
constexpr int kFreePauses = 16;
constexpr int kMostDoublings = 6;
constexpr std::size_t kMaxPlaces = 512;
constexpr std::size_t kPlacesInRecord = 32;

using Threads = std::set<const ThreadState*>;

struct Pause {
  bool is_on = false;
  Threads blocked;

  bool operator==(const Pause&) const = default;
};

using PlaceKey = std::tuple<NativeStackId, python::StackId, python::StackId>;

PlaceKey place_key(const Made& made) { return {made.stack.native, made.stack.python, made.backward}; }

// A hook that autograd calls on its own thread is shown under the line that started the pass.
Stack whole_stack(const Made& made) {
  if (made.backward == python::kNoStack) return made.stack;
  std::vector<python::Frame> frames = python::frames_of(made.stack.python);
  const std::vector<python::Frame> outer = python::frames_of(made.backward);
  if (!frames.empty() && !outer.empty() && frames.back().file == outer.back().file) return made.stack;
  frames.insert(frames.end(), outer.begin(), outer.end());
  return {0, python::intern_frames(frames)};
}

struct Writer {
  SymbolizerSetup symbolizer = SymbolizerSetup::from_environment();
  std::map<PlaceKey, int> places;
  std::string place_records;
  Pause pause;
  std::uint64_t written_changes = 0;
  bool is_final = false;
  bool has_failed = false;
};

// Held while the symbolizer runs, which is why it is no Lock.
constinit std::atomic<bool> is_writing{false};
constinit Writer* writer = nullptr;
constinit std::atomic<bool> is_watching{false};
constinit std::atomic<bool> is_asked{false};

template <class Use>
void with_writer(Use use) {
  for (int attempt = 0; is_writing.exchange(true, std::memory_order_acquire); ++attempt) back_off(attempt);
  without_throwing([&] {
    if (writer == nullptr) writer = new Writer;
    if (!writer->is_final) use(*writer);
  });
  is_writing.store(false, std::memory_order_release);
}

void add_places(const History& history, Writer& own) {
  if (own.places.size() >= kMaxPlaces) {
    own.places.clear();
    own.place_records.clear();
  }
  std::vector<std::string> fresh;
  const auto add = [&](const Made& made) {
    const int place = static_cast<int>(own.places.size());
    if (own.places.size() == kMaxPlaces || !own.places.try_emplace(place_key(made), place).second) return;
    fresh.push_back(
        JsonObject().string("label", std::to_string(place)).json("stack", raw_stack_json(whole_stack(made))).text());
  };
  if (history.awaited_key != 0) add(history.id_wait);
  std::for_each(history.calls.rbegin(), history.calls.rend(), add);
  for (std::size_t first = 0; first < fresh.size(); first += kPlacesInRecord) {
    const auto part = std::span(fresh).subspan(first, std::min(kPlacesInRecord, fresh.size() - first));
    const auto record = JsonObject().string("type", "places").json("related", json_array(part, std::identity()));
    if (const auto answer = symbolize(record.text(), own.symbolizer)) own.place_records += answer->record + '\n';
  }
}

std::string counts_json(const std::map<int, std::uint64_t>& by_peer) {
  return json_array(by_peer, [](const auto& entry) {
    return JsonObject().number("peer", entry.first).number("made", static_cast<std::int64_t>(entry.second)).text();
  });
}

std::string hash_or_nothing(std::uint64_t hash) {
  char text[17];
  std::snprintf(text, sizeof text, "%016llx", static_cast<unsigned long long>(hash));
  return hash != 0 ? text : "";
}

std::string member_json(std::uint32_t index, const Member& member, bool is_blocked) {
  JsonObject object;
  object.number("member", index).string("id", hash_or_nothing(member.id)).string("key", hash_or_nothing(member.key));
  object.number("rank", member.rank).number("size", member.size);
  object.number("device", member.device).number("made", static_cast<std::int64_t>(member.made));
  object.json("sent", counts_json(member.sent)).json("received", counts_json(member.received));
  object.flag("left", member.has_left).flag("abandoned", member.is_abandoned).flag("lost", member.is_lost);
  return object.flag("blocked", is_blocked).text();
}

std::string call_json(const Made& made, const Writer& own) {
  JsonObject object;
  object.string("call", made.entry->name()).number("member", made.member);
  object.number("number", static_cast<std::int64_t>(made.number))
      .number("group", static_cast<std::int64_t>(made.group));
  const std::pair<const char*, std::int64_t> optional[] = {{"count", made.type >= 0 ? made.count : -1},
                                                           {"stream", made.stream != 0 ? made.stream : -1},
                                                           {"after", made.after != 0 ? made.after : -1},
                                                           {"datatype", made.type},
                                                           {"op", made.reduction},
                                                           {"root", made.root},
                                                           {"peer", made.peer}};
  for (const auto& [key, value] : optional) {
    if (value >= 0) object.number(key, value);
  }
  if (const auto place = own.places.find(place_key(made)); place != own.places.end())
    object.number("place", place->second);
  return object.text();
}

void admit_failure(Writer& own) {
  if (!std::exchange(own.has_failed, true)) log_gap("A process could not write its last collectives.");
}

void write(Writer& own) {
  own.written_changes = collectives::progress().changes;
  const History history = collectives::history();
  if (history.members.empty() && !history.has_unrecorded_member && history.awaited_key == 0) return;
  add_places(history, own);
  // Where one thread makes the calls, it may be waiting for another, as it does for a backward pass.
  const auto to_json = [&](const auto& entry) {
    const Threads& blocked = own.pause.blocked;
    return member_json(entry.first, entry.second,
                       history.has_several_callers ? blocked.contains(entry.second.last_thread) : !blocked.empty());
  };
  JsonObject record = record_of_this_process("collectives");
  record.flag("paused", own.pause.is_on).flag("final", own.is_final).flag("partial", history.has_unrecorded_member);
  record.flag("threads", history.has_several_callers).string("awaited_key", hash_or_nothing(history.awaited_key));
  if (const auto place = own.places.find(place_key(history.id_wait));
      history.awaited_key != 0 && place != own.places.end())
    record.number("awaited_place", place->second);
  record.json("members", json_array(history.members, to_json));
  record.json("calls", json_array(history.calls, [&](const Made& made) { return call_json(made, own); }));
  if (!replace_beside_log(kCollectivesSuffix, record.text() + '\n' + own.place_records)) admit_failure(own);
}

class Watcher {
 public:
  // False once there is nothing left to watch.
  bool look(Writer& own) {
    const collectives::Progress progress = collectives::progress();
    quiet_ticks_ = progress.changes == std::exchange(seen_changes_, progress.changes) ? quiet_ticks_ + 1 : 0;
    Pause pause{quiet_ticks_ >= ticks_in_a_pause() || (own.pause.is_on && quiet_ticks_ > 0), blocked_threads()};
    if (!pause.is_on) pause.blocked.clear();
    // What the threads waited for is of more interest than that an abort has let them go.
    if (progress.was_interrupted && own.pause.is_on) pause = own.pause;
    const bool is_news = pause.is_on && (pause != own.pause || progress.changes != own.written_changes);
    if (own.pause.is_on && !pause.is_on) {
      ++pauses_;
      if (!append_beside_log(kCollectivesSuffix, "{\"type\":\"resumed\"}\n")) admit_failure(own);
    }
    // A thread that polls, or makes many slow calls, must not cause a write each time.
    const bool may_write = !own.pause.is_on || ++ticks_since_write_ >= ticks_in_a_pause();
    if (is_asked.exchange(false) || (is_news && may_write)) {
      // A job that computes for hours without a collective is blocked and goes on again all the time.
      if (own.pause.is_on) ++pauses_;
      own.pause = std::move(pause);
      ticks_since_write_ = 0;
      write(own);
    } else if (!pause.is_on) {
      own.pause = {};
    }
    return progress.has_live_member;
  }

 private:
  [[nodiscard]] int ticks_in_a_pause() const {
    return options().ends_hangs ? 1 : 1 << std::clamp(pauses_ - kFreePauses, 0, kMostDoublings);
  }

  Threads blocked_threads() {
    Threads blocked;
    std::map<CallUnderWay, int> ages;
    for (const CallUnderWay& call : calls_under_way()) {
      if ((ages[call] = ages_[call] + 1) > kBlockedTicks) blocked.insert(call.thread);
    }
    ages_ = std::move(ages);
    return blocked;
  }

  std::uint64_t seen_changes_ = 0;
  int quiet_ticks_ = 0;
  int ticks_since_write_ = 0;
  int pauses_ = 0;
  std::map<CallUnderWay, int> ages_;
};

void* watch(void*) {
  pthread_setname_np(pthread_self(), "devguard");
  Watcher watcher;
  for (bool goes_on = true; goes_on;) {
    nanosleep(&kTick, nullptr);
    goes_on = false;
    with_writer([&](Writer& own) { goes_on = watcher.look(own); });
    if (goes_on) continue;
    is_watching = false;
    // A communicator may have come in between.
    with_writer([&](Writer&) { goes_on = collectives::progress().has_live_member && !is_watching.exchange(true); });
  }
  return nullptr;
}

}  // namespace

void watch_collectives() {
  open_log();
  if (!has_own_log() || is_watching.exchange(true)) return;
  with_writer([](Writer&) { /* It is made on this thread, which may read the environment. */ });
  sigset_t all;
  sigset_t previous;
  sigfillset(&all);
  pthread_sigmask(SIG_SETMASK, &all, &previous);
  pthread_t thread{};
  const bool has_started = pthread_create(&thread, nullptr, watch, nullptr) == 0;
  pthread_sigmask(SIG_SETMASK, &previous, nullptr);
  if (has_started) {
    pthread_detach(thread);
  } else {
    notice("a thread could not be started, so the collectives of a rank that is killed are not compared");
  }
}

void log_collectives() {
  if (!has_own_log()) return;
  with_writer([](Writer& own) {
    if (!collectives::progress().was_interrupted) own.pause = {};
    write(own);
  });
}

void log_final_collectives() {
  if (!has_own_log()) return;
  with_writer([](Writer& own) {
    if (!collectives::progress().was_interrupted) own.pause.blocked.clear();
    own.is_final = true;
    write(own);
  });
}

void ask_for_collectives() noexcept { is_asked = true; }

void forget_parent_collectives() noexcept {
  collectives::forget_parent_history();
  writer = nullptr;
  is_writing = is_watching = false;
}

}  // namespace devguard
