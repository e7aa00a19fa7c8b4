/* The files of data/, built in so that one copied program can audit a host. */
#pragma once

extern const unsigned char embedded_advisories[], embedded_debian_fixes[], embedded_interfaces[];
extern const unsigned char embedded_report_html[], embedded_report_css[], embedded_report_js[];
