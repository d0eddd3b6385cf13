#include <numeric>

#include "absl/strings/str_cat.h"
#include "providers/differential/cases.h"

namespace ferrite::differential {
namespace {

constexpr int64_t kPoints = 70;

// A body reads %x, which runs from -3 up over the points %i, and gives %y. Both are i32. The second
// parameter is 5, and buffer 2 has four elements that all points share.
struct Body {
  const char* name;
  const char* text;
};

constexpr Body kBodies[] = {
    {"parameter", R"(
      %p = index parameter 1
      %y = i32 convert %p)"},
    {"if, else and phi", R"(
      %is_small = bool less %x %two
      if %is_small
        %first = i32 add %x %two
      else
        %second = i32 mul %x %x
      end
      %left = i32 phi %first %second
      %right = i32 phi %x %two
      %y = i32 sub %left %right)"},
    {"if without else", R"(
      %is_small = bool less %x %two
      if %is_small
        %first = i32 add %x %two
      end
      %y = i32 phi %first %x)"},
    {"phi after a nested if", R"(
      %is_small = bool less %x %two
      %is_negative = bool less %x %zero
      if %is_small
        if %is_negative
        end
        %inner = i32 phi %x %two
      end
      %y = i32 phi %inner %zero)"},
    {"loop serial, with a count of 0 or less at some points", R"(
      %count = index convert %x
      %k = index loop serial %count
        %y = i32 carry %two
        %term = i32 convert %k
        %doubled = i32 mul %y %two
        %sum = i32 sub %term %doubled
        next %y %sum
      end)"},
    {"carry and next, where carries swap", R"(
      %count = index convert %x
      %k = index loop serial %count
        %a = i32 carry %two
        %b = i32 carry %x
        next %a %b
        next %b %a
      end
      %y = i32 sub %a %b)"},
    {"break_if", R"(
      %count = index constant 40
      %k = index loop serial %count
        %y = i32 carry %zero
        %more = i32 add %y %two
        %is_enough = bool less %x %more
        break_if %is_enough
        next %y %more
      end)"},
    {"a choice between numbers that share their low bits", R"(
      %seven = i32 constant 7
      %eight = i32 constant 8
      %mask = i32 constant 15
      %limit = i32 constant 79
      %multiple = i32 mul %x %eight
      %own = i32 add %multiple %seven
      %is_small = bool less %x %two
      if %is_small
        store 1 %i %x
      else
      end
      %merged = i32 phi %limit %own
      %selected = i32 select %is_small %limit %own
      %least = i32 min %own %limit
      %a = i32 and %merged %mask
      %b = i32 and %selected %mask
      %c = i32 and %least %mask
      %a8 = i32 mul %a %eight
      %b8 = i32 mul %b %eight
      %c8 = i32 mul %c %eight
      %both = i32 add %a8 %b8
      %y = i32 add %both %c8)"},
    {"break_if that is always taken", R"(
      %never = bool not_equal %x %x
      %count = index parameter 1
      %k = index loop serial %count
        %y = i32 carry %x
        %more = i32 add %y %two
        %is_small = bool less %y %two
        if %is_small
          store 1 %i %more
        end
        %always = bool not %never
        break_if %always
        next %y %more
      end)"},
    {"break_if in a nested loop", R"(
      %count = index parameter 1
      %outer = index loop serial %count
        %y = i32 carry %x
        %inner = index loop serial %count
          %sum = i32 carry %y
          %is_past = bool less %outer %inner
          break_if %is_past
          %more = i32 add %sum %two
          next %sum %more
        end
        next %y %sum
      end)"},
    {"loop parallel", R"(
      %is_first = bool equal %i %origin
      if %is_first
        %count = index constant 4
        %k = index loop parallel %count
          %value = i32 convert %k
          store 2 %k %value
        end
      end
      %y = i32 neg %x)"},
    {"load after a store", R"(
      store 1 %i %x
      %stored = i32 load 1 %i
      %y = i32 add %stored %two)"},
    {"atomic_add from every point", R"(
      %old = i32 atomic_add 2 %origin %x
      %y = i32 neg %x)"},
    {"atomic_min from every point", R"(
      %old = i32 atomic_min 2 %origin %x
      %y = i32 neg %x)"},
    {"atomic_max from every point", R"(
      %old = i32 atomic_max 2 %origin %x
      %y = i32 neg %x)"},
    {"atomic_compare_swap from every point, of which one wins", R"(
      %old = i32 atomic_compare_swap 2 %origin %zero %two
      %has_won = bool equal %old %zero
      if %has_won
        %next = index constant 1
        %winners = i32 atomic_add 2 %next %two
      end
      %y = i32 neg %x)"},
    {"fault", R"(
      %y = i32 neg %x
      %is_bad = bool equal %x %two
      if %is_bad
        %value = i64 convert %y
        fault 7 %value
      end)"},
};

Case FromText(std::string name, std::string_view text, Launch launch) {
  return {.kernel = {kernel::Parse(text).value()},
          .launches = {std::move(launch)},
          .name = std::move(name)};
}

Case FromBody(const Body& body) {
  constexpr char kStart[] = R"(
    kernel grid_rank=1 parameters=2 index_bits=32
    buffer 0 int32
    buffer 1 int32 written
    buffer 2 int32 written
    %i = index grid_index 0
    %origin = index constant 0
    %zero = i32 constant 0
    %two = i32 constant 2
    %x = i32 load 0 %i)";
  Elements x(kPoints);
  std::iota(x.begin(), x.end(), -3);
  return FromText(body.name, absl::StrCat(kStart, body.text, "\nstore 1 %i %y"),
                  {{kPoints}, {9, 5}, {x, Elements(kPoints), Elements(4)}});
}

constexpr char kThreeAxes[] = R"(
  kernel grid_rank=3 parameters=0 index_bits=32
  buffer 0 int32 written
  %plane = index grid_index 0
  %row = index grid_index 1
  %column = index grid_index 2
  %ten = index constant 10
  %planes = index mul %plane %ten
  %line = index add %planes %row
  %lines = index mul %line %ten
  %at = index add %lines %column
  %value = i32 convert %at
  store 0 %at %value)";

constexpr char kNoAxes[] = R"(
  kernel grid_rank=0 parameters=0 index_bits=32
  buffer 0 int32 written
  %origin = index constant 0
  %old = i32 load 0 %origin
  %new = i32 add %old %old
  store 0 %origin %new)";

constexpr char kWideIndex[] = R"(
  kernel grid_rank=1 parameters=1 index_bits=64
  buffer 0 int64 written
  %i = index grid_index 0
  %large = index parameter 0
  %product = index mul %large %i
  %seven = index constant 7
  %share = index floor_div %product %seven
  %value = i64 convert %share
  store 0 %i %value)";

}  // namespace

std::vector<Case> StructureCases() {
  std::vector<Case> cases = {
      FromText("grid_index on three axes", kThreeAxes, {{3, 5, 7}, {}, {Elements(300, -1)}}),
      FromText("a grid without axes", kNoAxes, {{}, {}, {{21}}}),
      FromText("indices of 64 bits", kWideIndex, {{9}, {int64_t{5} << 33}, {Elements(9)}})};
  for (const Body& body : kBodies) cases.push_back(FromBody(body));
  return cases;
}

}  // namespace ferrite::differential
