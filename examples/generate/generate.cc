// Continues a prompt with a decoder, always taking the likeliest token:
//
//   generate [--head-size N] MODEL MOST_NEW_TOKENS END_TOKEN PROMPT_TOKEN...
//
// The model has the usual names of an export: input_ids, logits, past_key_values.* and present.*,
// and perhaps attention_mask and position_ids. Tokens are the numbers of the model's tokenizer.
// If the model leaves the last size of its caches free, give it with --head-size.

#include <algorithm>
#include <ferrite.hpp>
#include <iostream>
#include <numeric>

namespace {

using ferrite::Value;
using Tokens = std::vector<int64_t>;

// The keys or the values of one layer, as [batch, heads, tokens, size] with room for every token.
// The past and the present start at one address, so a run writes only the new rows.
class Cache {
 public:
  static constexpr std::string_view kPast = "past_key_values";

  Cache(const ferrite_port& past, int64_t capacity, int64_t head_size) : past_name_(past.name) {
    if (past.rank != 4 || past.shape[1] < 0) {
      throw std::runtime_error(past_name_ + " is " + past.type + ", not [batch,heads,tokens,size]");
    }
    const int64_t size = past.shape[3] >= 0 ? past.shape[3] : head_size;
    if (size < 0) throw std::runtime_error(past_name_ + " is " + past.type + "; give --head-size");
    room_ = Value::Zeros(past.dtype, {1, past.shape[1], capacity, size});
  }

  const std::string& past_name() const { return past_name_; }
  std::string present_name() const { return "present" + past_name_.substr(kPast.size()); }

  Value First(int64_t length) const {
    const ferrite_tensor_info room = room_.info();
    const int64_t heads = room.shape[1];
    const int64_t size = room.shape[3];
    const int64_t head_stride = room.shape[2] * size;
    return Value::Borrow(room.dtype, room.data, {1, heads, length, size},
                         {heads * head_stride, head_stride, size, 1});
  }

 private:
  std::string past_name_;
  Value room_;
};

class Decoder {
 public:
  Decoder(const std::string& path, int64_t capacity, int64_t head_size) : session_(path) {
    for (const ferrite_port& input : session_.inputs()) {
      const std::string_view name = input.name;
      if (name.substr(0, Cache::kPast.size()) == Cache::kPast)
        caches_.emplace_back(input, capacity, head_size);
      takes_mask_ |= name == "attention_mask";
      takes_positions_ |= name == "position_ids";
    }
    if (caches_.empty()) throw std::runtime_error(path + " has no past_key_values inputs");
  }

  // Reads `tokens` after those that it has seen, and gives the likeliest next one.
  int64_t Next(const Tokens& tokens) {
    const auto count = static_cast<int64_t>(tokens.size());
    const int64_t total = length_ + count;
    Tokens positions(tokens.size());
    std::iota(positions.begin(), positions.end(), length_);

    ferrite::NamedValues inputs = {{"input_ids", Value::Copy(tokens, {1, count})}};
    if (takes_mask_)
      inputs.emplace_back("attention_mask", Value::Copy(Tokens(total, 1), {1, total}));
    if (takes_positions_) inputs.emplace_back("position_ids", Value::Copy(positions, {1, count}));
    ferrite::NamedValues outputs = {{"logits", Value()}};
    for (const Cache& cache : caches_) {
      inputs.emplace_back(cache.past_name(), cache.First(length_));
      outputs.emplace_back(cache.present_name(), cache.First(total));
    }
    session_.RunInto(inputs, outputs);
    length_ = total;

    Value logits = outputs[0].second;
    if (logits.shape().empty() || logits.element_count() == 0)
      throw std::runtime_error("the logits hold no scores");
    if (logits.dtype() != FERRITE_FLOAT32) logits = logits.Convert(FERRITE_FLOAT32);
    const float* end = logits.data<float>() + logits.element_count();
    const float* last_row = end - logits.shape().back();
    return std::max_element(last_row, end) - last_row;
  }

 private:
  ferrite::Session session_;
  std::vector<Cache> caches_;
  bool takes_mask_ = false;
  bool takes_positions_ = false;
  int64_t length_ = 0;
};

}  // namespace

int main(int argc, char** argv) try {
  int64_t head_size = -1;
  if (argc > 2 && std::string_view(argv[1]) == "--head-size") {
    head_size = std::stoll(argv[2]);
    argc -= 2;
    argv += 2;
  }
  if (argc < 5) {
    std::cerr
        << "usage: generate [--head-size N] MODEL MOST_NEW_TOKENS END_TOKEN PROMPT_TOKEN...\n";
    return 2;
  }
  const int64_t most = std::stoll(argv[2]);
  const int64_t end_token = std::stoll(argv[3]);
  Tokens unread;
  for (int k = 4; k < argc; ++k) unread.push_back(std::stoll(argv[k]));

  Decoder decoder(argv[1], static_cast<int64_t>(unread.size()) + most, head_size);
  for (int64_t made = 0; made < most; ++made) {
    unread = {decoder.Next(unread)};
    std::cout << unread[0] << std::endl;
    if (unread[0] == end_token) break;
  }
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
