package v1alpha1

import (
	"errors"
	"regexp"
	"strconv"
	"strings"
	"time"

	"github.com/sosodev/duration"
	knative "knative.dev/pkg/apis"
)

// Duration is an ISO 8601 duration, such as PT0.2S. Empty means unset.
//
// +kubebuilder:validation:MaxLength=64
// +kubebuilder:validation:XValidation:rule=`size(self) == 0 || self != 'P' && !self.endsWith('T') && self.matches(r'^P(\d+(\.\d+)?Y)?(\d+(\.\d+)?M)?(\d+(\.\d+)?W)?(\d+(\.\d+)?D)?(T(\d+(\.\d+)?H)?(\d+(\.\d+)?M)?(\d+(\.\d+)?S)?)?$')`,messageExpression=`'is not an ISO 8601 duration: write ' + (self.matches(r'^\d+(\.\d+)?[hms]$') ? 'PT' + self.upperAscii() : 'a value such as PT0.2S, PT30S, PT5M or PT1H')`
// +kubebuilder:validation:XValidation:rule=`!self.matches('^P[0-9.YMWD]*(T([0-9.]+[HMS])+)?$') || self.find('^[^T]*').findAll(r'\d+(\.\d+)?[YMWD]').map(part, double(part.find('[0-9.]+')) * {'Y': 365.0, 'M': 30.0, 'W': 7.0, 'D': 1.0}[part.find('[YMWD]')]).sum() + (self.contains('T') ? double(duration(self.find('[^T]*$').lowerAscii()).getSeconds()) / 86400.0 : 0.0) <= 366.0`,message=`must be at most a year`
type Duration string

// maxDuration prevents overflow in sums and due times.
const maxDuration = 366 * 24 * time.Hour

var (
	errTooLong = errors.New("too long")
	// durationPattern rejects input that the library accepts, such as "PT" (zero) and "PT1S2S" (two seconds).
	durationPattern = regexp.MustCompile(
		strings.ReplaceAll(`^P(#Y)?(#M)?(#W)?(#D)?(T(#H)?(#M)?(#S)?)?$`, "#", `\d+(\.\d+)?`))
)

func (d Duration) parse() (time.Duration, error) {
	text := string(d)
	if !durationPattern.MatchString(text) || text == "P" || strings.HasSuffix(text, "T") {
		return 0, duration.ErrUnexpectedInput
	}
	p, err := duration.Parse(text)
	if err != nil {
		return 0, err
	}
	// The range is checked in floating point first, because the library's sum can overflow.
	days := p.Years*365 + p.Months*30 + p.Weeks*7 + p.Days + (p.Hours+p.Minutes/60+p.Seconds/3600)/24
	if days > maxDuration.Hours()/24 {
		return 0, errTooLong
	}
	return p.ToTimeDuration(), nil
}

// GetOrDefault returns the parsed duration, or defaultValue if d is unset or invalid.
func (d Duration) GetOrDefault(defaultValue time.Duration) time.Duration {
	if value, err := d.parse(); err == nil {
		return value
	}
	return defaultValue
}

func (d Duration) validate(field string, minimum time.Duration) *knative.FieldError {
	switch value, err := d.parse(); {
	case d == "":
	case errors.Is(err, errTooLong):
		return NewFieldError(field, "is %s: it must be at most a year", d)
	case strings.HasPrefix(string(d), "-"):
		return NewFieldError(field, "is %q: it must not be negative", d)
	case err != nil:
		return NewFieldError(field, "%q is not an ISO 8601 duration: write %s", d, d.SuggestCorrection())
	case value < minimum:
		return NewFieldError(field, "is %s: it must be at least %s", d, duration.Format(minimum))
	}
	return nil
}

// SuggestCorrection returns the valid duration that d most likely denotes, or examples of valid durations.
func (d Duration) SuggestCorrection() string {
	text := strings.ReplaceAll(strings.TrimSpace(string(d)), ",", ".")
	if value, err := time.ParseDuration(text); err == nil && value >= 0 {
		return duration.Format(value)
	}
	if _, err := strconv.ParseUint(strings.Replace(text, ".", "", 1), 10, 32); err == nil {
		return "PT" + text + "S if you mean seconds"
	}
	upper := strings.ToUpper(text)
	for _, candidate := range []string{upper, "P" + upper, "PT" + strings.TrimPrefix(upper, "P")} {
		if _, err := Duration(candidate).parse(); err == nil {
			return candidate
		}
	}
	return "a value such as PT0.2S, PT30S, PT5M or PT1H"
}
