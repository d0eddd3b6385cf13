#pragma once

#include <array>
#include <ferrite.hpp>
#include <functional>
#include <mutex>
#include <optional>
#include <string>
#include <thread>

constexpr int kSide = 16;
using Picture = std::array<std::array<float, kSide>, kSide>;

// Reads a drawn digit on a worker thread, by a vote among many smudged copies of it. It knows
// nothing of windows, and its functions are for the interface's thread.
class Reader {
 public:
  struct State {
    std::string message = "Draw a digit.";
    bool busy = false;
    double progress = 0;
    std::array<double, 10> shares = {};
  };

  // `changed` is called from the worker, and should only wake the interface.
  Reader(std::string model, int copies, std::function<void()> changed)
      : model_(std::move(model)), copies_(copies), changed_(std::move(changed)) {}
  ~Reader() { Stop(); }

  // The first time, this loads the model too.
  void Start(const Picture& picture);
  // Returns at once. The worker stops at its next step.
  void Cancel() const { cancel_.Trigger(); }
  State state() const;

 private:
  void Stop();
  // Gives the answer in words.
  std::string Read(const Picture& picture);
  void Publish(State state);

  const std::string model_;
  const int copies_;
  const std::function<void()> changed_;
  std::optional<ferrite::Session> session_;  // Only the worker touches it.
  ferrite::Cancel cancel_;
  std::thread worker_;
  mutable std::mutex mutex_;
  State state_;
};
