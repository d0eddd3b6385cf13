#include "reader.h"

#include <algorithm>
#include <random>
#include <vector>

namespace {

constexpr int kBatch = 256;

// Moves the picture by up to a pixel, and fades each pixel by chance.
void Smudge(const Picture& picture, std::minstd_rand& random, Picture& copy) {
  std::uniform_int_distribution<int> shift(-1, 1);
  std::uniform_real_distribution<float> fade(0.3F, 1);
  const int down = shift(random);
  const int right = shift(random);
  for (int y = 0; y < kSide; ++y) {
    for (int x = 0; x < kSide; ++x) {
      copy[y][x] =
          picture[std::clamp(y - down, 0, kSide - 1)][std::clamp(x - right, 0, kSide - 1)] *
          fade(random);
    }
  }
}

}  // namespace

void Reader::Start(const Picture& picture) {
  Stop();
  cancel_ = ferrite::Cancel();  // One that has been triggered stays so.
  Publish({"Starting", true});
  worker_ = std::thread([this, picture] {
    std::string message;
    try {
      message = Read(picture);
    } catch (const ferrite::Error& error) {
      message = error.code() == FERRITE_ERROR_CANCELLED ? "Cancelled." : error.what();
    }
    const State last = state();
    Publish({message, false, last.progress, last.shares});
  });
}

void Reader::Stop() {
  Cancel();
  if (worker_.joinable()) worker_.join();
}

std::string Reader::Read(const Picture& picture) {
  const auto show = [this](const char* stage, double fraction) {
    Publish({stage, true, fraction});
  };
  if (!session_) {
    ferrite::SessionOptions options;
    options.cancel = &cancel_;
    options.progress = show;
    session_.emplace(model_, options);
  }
  ferrite::RunOptions options;
  options.cancel = &cancel_;
  options.progress = show;  // The first run compiles, since the batch size is free.

  std::vector<Picture> batch(kBatch);
  const auto input = ferrite::Value::Borrow(batch[0][0].data(), {kBatch, 1, kSide, kSide});
  std::minstd_rand random;
  std::array<double, 10> votes = {};
  for (double done = kBatch; done < 1.0 * copies_ + kBatch; done += kBatch) {
    for (Picture& copy : batch) Smudge(picture, random, copy);
    const auto chances = session_->Run({{"pictures", input}}, options)[0].ToVector<float>();
    for (size_t k = 0; k < chances.size(); ++k) votes[k % votes.size()] += chances[k];
    State state = {"Reading", true, std::min(1.0, done / copies_), votes};
    for (double& share : state.shares) share /= done;
    Publish(state);
  }
  return "It is a " + std::to_string(std::max_element(votes.begin(), votes.end()) - votes.begin()) +
         ".";
}

Reader::State Reader::state() const {
  const std::lock_guard lock(mutex_);
  return state_;
}

void Reader::Publish(State state) {
  {
    const std::lock_guard lock(mutex_);
    state_ = std::move(state);
  }
  changed_();
}
