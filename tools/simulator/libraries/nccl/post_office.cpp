#include "tools/simulator/libraries/nccl/post_office.h"

#include <poll.h>
#include <pthread.h>
#include <sys/eventfd.h>
#include <sys/random.h>
#include <sys/socket.h>
#include <unistd.h>

#include <cerrno>
#include <chrono>
#include <condition_variable>
#include <csignal>
#include <cstring>
#include <map>
#include <mutex>
#include <thread>
#include <vector>

#include "tools/simulator/libraries/nccl/local_socket.h"

namespace devguard::sim::nccl {
namespace {

struct Envelope {
  Label label;
  uint64_t signature;
  uint64_t size;
};

Message blank_message(const Envelope& envelope) {
  return {envelope.signature, envelope.size, std::make_unique_for_overwrite<std::byte[]>(envelope.size)};
}

struct Peer {
  // A peer that hung up is not gone until everything that it sent before has been taken in.
  enum State { kAlive, kHungUp, kGone };

  int socket = -1;
  State state = kAlive;
  std::mutex writing;
};

// Guards the office and all in it, except the peers' sockets while they are written.
std::mutex office_mutex;

class PostOffice {
 public:
  PostOffice() {
    if (id() != kAnyProcess) start_background_thread([this] { take_in_forever(); });
  }

  ProcessId id() const { return listener_ >= 0 && doorbell_ >= 0 ? id_ : kAnyProcess; }

  // Connecting is also how a process comes to watch another one.
  Peer& peer(ProcessId process) {
    const auto [entry, added] = peers_.try_emplace(process);
    if (added) {
      entry->second.socket = connect_to(process);
      if (entry->second.socket < 0) entry->second.state = Peer::kHungUp;
      eventfd_write(doorbell_, 1);
    }
    return entry->second;
  }

  void deliver(const Label& label, Message message) {
    mail.emplace(label, std::move(message));
    changed.notify_all();
  }

  bool is_settled(ProcessId sender, const Label& label) {
    return mail.contains(label) || mail.contains({label.channel, label.from, label.to, Lane::kFarewell}) ||
           (sender != kAnyProcess && sender != id_ && peer(sender).state == Peer::kGone);
  }

  void close_sockets() {
    for (const auto& [process, peer] : peers_) close(peer.socket);
    for (const int socket : incoming_) close(socket);
    close(listener_);
    close(doorbell_);
  }

  std::multimap<Label, Message> mail;
  std::condition_variable changed;

 private:
  void take_in_forever() {
    while (take_in_once()) {
    }
  }

  // False if the job has closed our descriptors.
  bool take_in_once() {
    std::vector<pollfd> watched{{doorbell_, POLLIN, 0}, {listener_, POLLIN, 0}};
    std::vector<Peer*> hung_up;
    {
      const std::lock_guard lock(office_mutex);
      for (const int socket : incoming_) watched.push_back({socket, POLLIN, 0});
      for (auto& [process, peer] : peers_) {
        if (peer.state == Peer::kAlive) watched.push_back({peer.socket, 0, 0});
        if (peer.state == Peer::kHungUp) hung_up.push_back(&peer);
      }
    }
    const int ready = poll(watched.data(), watched.size(), hung_up.empty() ? -1 : 0);
    if (((watched[0].revents | watched[1].revents) & POLLNVAL) != 0) return false;
    for (const pollfd& entry : watched) {
      if (entry.revents != 0) serve(entry);
    }
    if (ready == 0) {
      const std::lock_guard lock(office_mutex);
      for (Peer* peer : hung_up) peer->state = Peer::kGone;
      changed.notify_all();
    }
    return true;
  }

  void serve(const pollfd& entry) {
    if (entry.fd == doorbell_) {
      eventfd_t rings = 0;
      eventfd_read(doorbell_, &rings);
    } else if (entry.fd == listener_) {
      const std::lock_guard lock(office_mutex);
      if (const int socket = accept_from(listener_); socket >= 0) incoming_.push_back(socket);
    } else if (entry.events == POLLIN) {
      take_in_message(entry.fd);
    } else {
      const std::lock_guard lock(office_mutex);
      for (auto& [process, peer] : peers_) {
        if (peer.socket == entry.fd) peer.state = Peer::kHungUp;
      }
    }
  }

  void take_in_message(int socket) {
    Envelope envelope{};
    bool whole = read_all(socket, &envelope, sizeof envelope);
    Message message = whole ? blank_message(envelope) : Message{};
    whole = whole && read_all(socket, message.bytes.get(), message.size);
    const std::lock_guard lock(office_mutex);
    if (whole) {
      deliver(envelope.label, std::move(message));
    } else {
      std::erase(incoming_, socket);
      close(socket);
    }
  }

  const ProcessId id_ = random_id();
  const int listener_ = listen_as(id_);
  // Rung when there is another peer to watch.
  const int doorbell_ = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
  std::map<ProcessId, Peer> peers_;
  std::vector<int> incoming_;
};

// Never destroyed: its thread runs until the process ends.
PostOffice* current_office = nullptr;

// A forked child, such as a loader worker, must not keep a dead rank's sockets open.
void leave_office_to_parent() {
  if (current_office != nullptr) current_office->close_sockets();
  current_office = nullptr;
  office_mutex.unlock();
}

[[gnu::constructor]] void watch_forks() {
  pthread_atfork([] { office_mutex.lock(); }, [] { office_mutex.unlock(); }, leave_office_to_parent);
}

// Needs office_mutex.
PostOffice& office() {
  if (current_office == nullptr) current_office = new PostOffice;
  return *current_office;
}

}  // namespace

void start_background_thread(std::function<void()> body) {
  sigset_t all;
  sigset_t before;
  sigfillset(&all);
  pthread_sigmask(SIG_SETMASK, &all, &before);
  std::thread(std::move(body)).detach();
  pthread_sigmask(SIG_SETMASK, &before, nullptr);
}

uint64_t random_id() {
  uint64_t id = 0;
  if (TEMP_FAILURE_RETRY(getrandom(&id, sizeof id, 0)) != sizeof id) {
    id = std::chrono::steady_clock::now().time_since_epoch().count() * getpid();
  }
  return id | 1;
}

ProcessId this_process() {
  const std::lock_guard lock(office_mutex);
  return office().id();
}

bool send(ProcessId receiver, const Label& label, uint64_t signature, const void* bytes, size_t size) {
  const Envelope envelope{label, signature, size};
  if (receiver == this_process()) {
    Message message = blank_message(envelope);
    if (size != 0) std::memcpy(message.bytes.get(), bytes, size);
    const std::lock_guard lock(office_mutex);
    office().deliver(label, std::move(message));
    return true;
  }
  std::unique_lock lock(office_mutex);
  Peer& peer = office().peer(receiver);
  lock.unlock();
  const std::lock_guard writing(peer.writing);
  if (write_all(peer.socket, &envelope, sizeof envelope) && write_all(peer.socket, bytes, size)) return true;
  // After half a message, as when the buffer is not readable, nothing that follows would make sense.
  shutdown(peer.socket, SHUT_RDWR);
  return false;
}

std::optional<Message> receive(ProcessId sender, const Label& label, const std::atomic<bool>& cancelled) {
  std::unique_lock lock(office_mutex);
  PostOffice& post = office();
  post.changed.wait(lock, [&] { return cancelled || post.is_settled(sender, label); });
  const auto oldest = post.mail.lower_bound(label);
  if (cancelled || oldest == post.mail.end() || oldest->first != label) return std::nullopt;
  return std::move(post.mail.extract(oldest).mapped());
}

bool is_settled(ProcessId sender, const Label& label) {
  std::unique_lock lock(office_mutex);
  PostOffice& post = office();
  return post.changed.wait_for(lock, std::chrono::milliseconds(10), [&] { return post.is_settled(sender, label); });
}

bool is_gone(ProcessId process) {
  const std::lock_guard lock(office_mutex);
  return process != office().id() && office().peer(process).state == Peer::kGone;
}

void close_mailbox(uint64_t channel, int rank) {
  const std::lock_guard lock(office_mutex);
  std::erase_if(office().mail,
                [&](const auto& entry) { return entry.first.channel == channel && entry.first.to == rank; });
  office().changed.notify_all();
}

}  // namespace devguard::sim::nccl
