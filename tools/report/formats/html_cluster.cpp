// The page's sections on the job's ranks: their collectives, their GPUs and their memory.
#include <algorithm>

#include "tools/report/formats/fit.h"
#include "tools/report/formats/html_parts.h"
#include "tools/report/formats/memory_text.h"
#include "tools/report/formats/summary.h"

namespace devguard::report {
namespace {

constexpr std::size_t kMaxOpenHosts = 4;
constexpr std::size_t kMaxMapColumns = 64;
constexpr std::size_t kMaxBars = 64;

struct HostMap {
  std::vector<const Process*> rows;
  std::vector<std::string> columns;
  std::map<std::string, std::vector<int>> ranks_on;
  bool has_odd_cell = false;

  bool is_odd(const GpuUse& gpu) const { return gpu.work == 0 || ranks_on.at(gpu.uuid).size() > 1; }
};

std::string map_table(const HostMap& host, std::map<std::string, std::string>& labels) {
  std::string html = "<div class=\"scroll\"><table class=\"map\"><tr><td></td>";
  for (const auto& uuid : host.columns) html += element("th", labels[uuid]);
  for (const Process* row : host.rows) {
    append(html, "</tr>\n<tr>", element("th", process_label(*row)));
    for (const auto& uuid : host.columns) {
      const auto gpu =
          std::find_if(row->gpus.begin(), row->gpus.end(), [&](const GpuUse& use) { return use.uuid == uuid; });
      html += gpu == row->gpus.end()
                  ? "<td></td>"
                  : element("td", concat("cuda:", gpu->device, " · ", gpu->work > 0 ? grouped(gpu->work) : "idle"),
                            host.is_odd(*gpu) ? "odd" : "used");
    }
  }
  return html + "</tr></table></div>";
}

std::string cell_html(const CollectiveColumn& column, std::size_t row, bool is_odd) {
  const auto text_in = [row](const std::vector<std::string>& texts) { return row < texts.size() ? texts[row] : ""; };
  return concat(is_odd ? "<td class=\"odd\">" : "<td>", element("code", text_in(column.calls)),
                element("div", text_in(column.lines), "faint"), "</td>");
}

std::string table_html(const CollectiveTable& table) {
  std::string html = "<div class=\"scroll\"><table class=\"map calls\"><tr><th>Collective</th>";
  std::size_t rows = 0;
  for (const CollectiveColumn& column : table.columns) {
    html += element("th", ranks_label(column.ranks));
    rows = std::max(rows, column.calls.size());
  }
  for (std::size_t row = 0; row < rows; ++row) {
    const std::int64_t number = table.first + static_cast<std::int64_t>(row);
    const bool is_marked = number == table.first_difference;
    append(html, "</tr>\n<tr><th>", number == 0 ? "start" : grouped(number),
           is_marked ? "<div class=\"error tone\">first difference</div>" : "", "</th>");
    for (const CollectiveColumn& column : table.columns) html += cell_html(column, row, is_marked);
  }
  return html + "</tr></table></div>";
}

std::string bar_html(const MemoryUse& use) {
  if (use.capacity_bytes <= 0) return {};
  std::string html = "<div class=\"bar\">";
  for (const auto& [name, bytes] : parts_of(use)) {
    const auto tenths = static_cast<int>(
        std::min(1000.0, 1000.0 * static_cast<double>(bytes) / static_cast<double>(use.capacity_bytes)));
    append(html, "<span class=\"", name.substr(0, name.find(' ')), "\" style=\"width:", tenths / 10, '.', tenths % 10,
           "%\" title=\"", size_text(bytes), ' ', name, "\"></span>");
  }
  return html + "</div>";
}

}  // namespace

std::string collectives_html(const JobReport& report) {
  if (report.collectives.empty()) return {};
  std::string html =
      "<h2>The ranks' last collectives</h2><p class=\"faint\">Ranks that made the same calls from the same lines share "
      "a "
      "column.</p>";
  for (const CollectiveTable& table : report.collectives)
    html += folded(table.communicator, table_html(table), table.first_difference >= 0);
  return html;
}

std::string gpu_map_html(const JobReport& report) {
  std::map<std::string, HostMap> hosts;
  for (const auto& process : report.processes) {
    if (process.gpus.empty()) continue;
    HostMap& host = hosts[process.host];
    host.rows.push_back(&process);
    for (const auto& gpu : process.gpus) {
      if (!host.ranks_on.contains(gpu.uuid) && host.columns.size() < kMaxMapColumns) host.columns.push_back(gpu.uuid);
      auto& ranks = host.ranks_on[gpu.uuid];
      if (gpu.work > 0) add_rank(ranks, process.rank);
      host.has_odd_cell |= host.is_odd(gpu);
    }
  }
  if (hosts.empty()) return {};
  std::string html =
      "<h2>Ranks and GPUs</h2><p class=\"faint\">Each cell has the GPU's number in that process, and its launches and "
      "library calls there. <span class=\"odd\">Marked</span> cells are idle contexts, or GPUs that several ranks work "
      "on.</p>";
  auto labels = gpu_labels(report);
  std::size_t opened = 0;
  for (const auto& [name, host] : hosts) {
    const bool open = (hosts.size() <= kMaxOpenHosts || host.has_odd_cell) && ++opened <= kMaxOpenHosts;
    html +=
        folded(concat(name.empty() ? "unknown host" : name, ": ", counted(host.rows.size(), "process", "processes")),
               map_table(host, labels), open);
  }
  return html;
}

std::string memory_html(const JobReport& report, const std::string& root) {
  if (report.memory.empty()) return {};
  std::string html = "<h2>Memory at its peak, and the lines that held most</h2>";
  if (const auto sentences = fit_sentences(report); !sentences.empty()) html += element("p", join(sentences, " "));
  if (std::ranges::any_of(report.memory, [](const MemoryUse& use) { return use.parts.has_value(); })) {
    html +=
        "<p class=\"key faint\"><span class=\"weights\"></span>weights<span class=\"gradients\"></span>gradients<span "
        "class=\"optimizer\"></span>optimizer state<span class=\"other\"></span>other</p>";
  }
  std::string rest;
  std::size_t count = 0;
  for (const MemoryUse* use : fullest_first(report)) {
    const std::string share = concat(size_text(use->reserved_bytes), " of ", size_text(use->capacity_bytes),
                                     " reserved", use->host.empty() ? "" : " on ", use->host);
    append(++count <= kMaxBars ? html : rest, "<div class=\"gpu\">", element("div", memory_line(*use, {false, root})),
           bar_html(*use), use->capacity_bytes > 0 ? element("div", share, "faint") : "", "</div>\n");
  }
  return rest.empty() ? html : html + folded(counted(count - kMaxBars, "more GPU"), rest);
}

}  // namespace devguard::report
