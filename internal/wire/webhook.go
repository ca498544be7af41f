package wire

// Subscription is the body of PUT /webhooks/{name}.
type Subscription struct {
	URL      string            `json:"url" maxLength:"2000"`
	Events   []string          `json:"events,omitempty" maxItems:"50" doc:"By default: claimed, degraded, outputs, approval and ended."`
	Owner    string            `json:"owner,omitempty"`
	Template string            `json:"template,omitempty"`
	Labels   map[string]string `json:"labels,omitempty"`
	Secret   string            `json:"secret,omitempty" minLength:"16" maxLength:"200" doc:"By default the webhook keeps the one it has, or gets a new one."`
}
