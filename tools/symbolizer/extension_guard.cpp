// This reads C++ by patterns, so it gives up on whatever it does not recognize.
#include "tools/symbolizer/extension_guard.h"

#include <algorithm>
#include <optional>
#include <regex>

#include "tools/report/base/files.h"
#include "tools/report/base/text.h"
#include "tools/schema/signature.h"

namespace devguard::symbolizer {
namespace {

using report::concat;
using report::Frame;

constexpr std::size_t kMaxSourceBytes = 1 << 20;
constexpr std::size_t kMaxSignatureBytes = 4000;  // std::regex recurses on the length of a match.
constexpr auto kNowhere = std::string::npos;

// With spaces in place of its comments and literals.
std::string code_of(std::string text) {
  for (std::size_t at = 0; at < text.size();) {
    const std::string_view rest = std::string_view(text).substr(at);
    const bool is_literal = rest[0] == '"' || (rest[0] == '\'' && (at == 0 || std::isalnum(text[at - 1] & 0x7f) == 0));
    std::size_t length = rest.starts_with("//")   ? rest.find('\n')
                         : rest.starts_with("/*") ? std::min(rest.find("*/"), rest.size()) + 2
                                                  : 0;
    if (is_literal) {
      for (length = 1; length < rest.size() && rest[length] != rest[0]; ++length)
        length += rest[length] == '\\' ? 1 : 0;
      ++length;
    }
    const std::size_t end = at + std::min(length, rest.size());
    for (std::size_t inside = at; inside < end; ++inside) text[inside] = text[inside] == '\n' ? '\n' : ' ';
    at = std::max(end, at + 1);
  }
  return text;
}

std::size_t partner_of(const std::string& code, std::size_t opening, char closing) {
  int depth = 0;
  for (std::size_t at = opening; at < code.size(); ++at) {
    depth += code[at] == code[opening] ? 1 : code[at] == closing ? -1 : 0;
    if (depth == 0) return at;
  }
  return kNowhere;
}

int line_at(const std::string& code, std::size_t at) {
  return 1 + static_cast<int>(std::count(code.begin(), code.begin() + static_cast<std::ptrdiff_t>(at), '\n'));
}

bool has(const std::string& text, const std::string& pattern) { return std::regex_search(text, std::regex(pattern)); }

struct Function {
  std::string parameters;
  std::string body;
  std::size_t brace;
};

std::optional<Function> function_of(const Frame& frame, const std::string& code) {
  std::string name = short_function(frame.function);
  name.erase(0, name.rfind(':') + 1);
  for (std::size_t at = code.find(name + '('); !name.empty() && at != kNowhere; at = code.find(name + '(', at + 1)) {
    const std::size_t open = at + name.size(), close = partner_of(code, open, ')');
    const std::size_t brace = close == kNowhere ? kNowhere : code.find_first_not_of(" \t\r\n", close + 1);
    if (brace == kNowhere || code[brace] != '{' || close - open > kMaxSignatureBytes) continue;
    const std::size_t end = partner_of(code, brace, '}');
    if (end != kNowhere && line_at(code, brace) < frame.line && frame.line <= line_at(code, end))
      return Function{code.substr(open, close - open + 1), code.substr(brace, end - brace), brace};
  }
  return std::nullopt;
}

// A guard needs a tensor that is on a GPU at every call: one that is checked, one that a kernel gets, or the only one
// if the launch had a tensor.
std::string tensor_on_gpu(const Function& function, bool launch_has_tensor) {
  if (has(function.body,
          R"(#|Guard\b|cudaSetDevice|\bdefined\b|(\bif|\bswitch)\b[^;{]{0,200}(is_cuda|is_cpu|device))") ||
      has(function.parameters, "Stream")) {
    return {};
  }
  const std::regex parameter(R"([(,]\s*(?:const\s+)?(?:\w+::)*Tensor\b\s*(?:const\s*)?&?\s*(\w+)\s*(?=[,)]))");
  std::vector<std::string> names;
  for (std::sregex_iterator each(function.parameters.begin(), function.parameters.end(), parameter), end; each != end;
       ++each)
    names.push_back((*each)[1]);
  for (const std::string& name : names) {
    const std::string data = concat("\\b", name, R"(\.(template )?\w{0,8}(data_ptr|data\b|packed_accessor))");
    const bool is_read_by_host = has(function.body, concat(data, R"((<[^;()]{0,80}>)?\(\)\s*\[|\*\s*)", data)) ||
                                 has(function.body, concat(R"([Mm]emcpy\w*\([^;]{0,1000})", data));
    if (is_read_by_host) continue;
    const bool is_only = launch_has_tensor && names.size() == 1 && !has(function.parameters, R"(Tensor[^]*Tensor)") &&
                         has(function.body, data);
    if (is_only || has(function.body, concat(">>>[^;]{0,1000}", data)) ||
        has(function.body, concat(R"(CHECK\w*\(\s*)", name,
                                  R"(\.(device\(\)\.)?is_cuda\(\)\s*[,)]|CHECK_(CUDA|INPUT)\()", name, "\\)"))) {
      return name;
    }
  }
  return {};
}

// A file that is also built without CUDA has its CUDA headers under a condition, which the function may lie outside.
std::optional<Edit> include_edit(const Frame& frame, const std::vector<std::string_view>& lines,
                                 std::string_view header, bool needs_cuda) {
  for (std::size_t at = 0; at < lines.size() && static_cast<int>(at) < frame.line; ++at) {
    const std::string_view line = report::trim(lines[at]);
    if (line.starts_with("#if")) break;
    const bool is_fit = !needs_cuda || frame.file.ends_with(".cu") || report::contains(line, "cuda");
    if (line.starts_with("#include <") && is_fit)
      return Edit{frame.file, static_cast<int>(at) + 1,           std::string(lines[at]), 0,
                  0,          concat("#include <", header, ">\n")};
  }
  return std::nullopt;
}

std::vector<Edit> edits_for(const Frame& frame, bool is_stable, bool launch_has_tensor) {
  const std::string text =
      report::file_size(frame.file) ? report::read_file(frame.file, kMaxSourceBytes).value_or("") : "";
  if (report::contains(text, "R\"")) return {};
  const std::string code = code_of(text);
  const std::optional<Function> function = function_of(frame, code);
  const std::string tensor = function ? tensor_on_gpu(*function, launch_has_tensor) : "";
  if (!function || tensor.empty() || !has(function->body.substr(0, 200), R"(^\{ *\r?\n)")) return {};
  std::vector<std::string_view> lines = report::split(text, '\n');
  for (std::string_view& line : lines) line.remove_suffix(line.ends_with('\r') ? 1 : 0);

  const std::size_t first = line_at(code, code.find_first_not_of(" \t\r\n", function->brace + 1));
  const std::string indent(lines[first - 1].substr(0, lines[first - 1].find_first_not_of(" \t")));
  const std::string guard =
      is_stable ? concat("torch::stable::accelerator::DeviceGuard device_guard(", tensor, ".get_device_index());")
                : concat("c10::cuda::CUDAGuard device_guard(", tensor, ".device());");
  const int line = line_at(code, function->brace) + 1;
  std::vector<Edit> edits{
      {frame.file, line, std::string(lines[line - 1]), 0, 0, concat(indent, "const ", guard, '\n')}};
  const std::string_view header = is_stable ? "torch/csrc/stable/accelerator.h" : "c10/cuda/CUDAGuard.h";
  if (report::contains(text, header)) return edits;
  const std::optional<Edit> include = include_edit(frame, lines, header, !is_stable);
  if (!include) return {};
  edits.insert(edits.begin(), *include);
  return edits;
}

}  // namespace

void add_guard_edits(report::Finding& finding) {
  const auto fix = std::ranges::find_if(finding.fixes, &Fix::is_native);
  if (fix == finding.fixes.end()) return;
  const report::Stack& stack = finding.trace.stack;
  const bool launch_has_tensor = finding.culprit && finding.culprit->origin.site.python;
  // The outermost function comes first, because it may be the one that allocates the results or picks the stream.
  for (auto frame = std::make_reverse_iterator(std::ranges::find_if(stack, &Frame::python)); frame != stack.rend();
       ++frame) {
    if (frame->framework || frame->file.empty() || report::installed_path(frame->file)) continue;
    fix->edits = edits_for(*frame, fix->operation == kGuardStableExtension, launch_has_tensor);
    if (fix->edits.empty()) continue;
    fix->trust = trust::kSafe;
    finding.edits = fix->edits;
    return;
  }
}

}  // namespace devguard::symbolizer
