#include "audit/embedded.h"

const unsigned char embedded_advisories[] = {
#include "advisories.json.inc"
    0};

const unsigned char embedded_debian_fixes[] = {
#include "debian_fixes.json.inc"
    0};

const unsigned char embedded_interfaces[] = {
#include "interfaces.json.inc"
    0};

const unsigned char embedded_report_html[] = {
#include "report.html.inc"
    0};

const unsigned char embedded_report_css[] = {
#include "report.css.inc"
    0};

const unsigned char embedded_report_js[] = {
#include "report.js.inc"
    0};
