package aws

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/samber/lo"

	"github.com/shakedown/shakedown/internal/cloud/ec2type"
)

type instanceTypeInfo struct {
	Name              string   `xml:"instanceType"`
	CurrentGeneration bool     `xml:"currentGeneration"`
	BareMetal         bool     `xml:"bareMetal"`
	Hypervisor        string   `xml:"hypervisor,omitempty"`
	UsageClasses      []string `xml:"supportedUsageClasses>item"`
	Virtualization    []string `xml:"supportedVirtualizationTypes>item"`
	Architectures     []string `xml:"processorInfo>supportedArchitectures>item"`
	Manufacturer      string   `xml:"processorInfo>manufacturer"`
	ClockGHz          float64  `xml:"processorInfo>sustainedClockSpeedInGhz"`
	Features          []string `xml:"processorInfo>supportedFeatures>item"`
	VCPUs             int64    `xml:"vCpuInfo>defaultVCpus"`
	MemoryMiB         int64    `xml:"memoryInfo>sizeInMiB"`
	Interfaces        int64    `xml:"networkInfo>maximumNetworkInterfaces"`
	Addresses         int64    `xml:"networkInfo>ipv4AddressesPerInterface"`
	DefaultCard       int      `xml:"networkInfo>defaultNetworkCardIndex"`
	CardIndex         int      `xml:"networkInfo>networkCards>item>networkCardIndex"`
	CardInterfaces    int64    `xml:"networkInfo>networkCards>item>maximumNetworkInterfaces"`
	Encrypts          bool     `xml:"networkInfo>encryptionInTransitSupported"`
	EFAs              int64    `xml:"networkInfo>efaInfo>maximumEfaInterfaces"`
	EBSOptimized      string   `xml:"ebsInfo>ebsOptimizedSupport"`
	EBSMbps           int64    `xml:"ebsInfo>ebsOptimizedInfo>maximumBandwidthInMbps"`

	Disks     *localDisks `xml:"instanceStorageInfo"`
	GPUs      *chipInfos  `xml:"gpuInfo>gpus"`
	Neuron    *chipInfos  `xml:"neuronInfo>neuronDevices"`
	Inference *chipInfos  `xml:"inferenceAcceleratorInfo>accelerators"`
}

type localDisks struct {
	GB   int64  `xml:"totalSizeInGB"`
	NVMe string `xml:"nvmeSupport"`
}

type chipInfos struct {
	Name      string `xml:"item>name"`
	Maker     string `xml:"item>manufacturer"`
	Count     int64  `xml:"item>count"`
	MemoryMiB int64  `xml:"item>memoryInfo>sizeInMiB"`
	Cores     int64  `xml:"item>coreInfo>count"`
}

func infoOf(t ec2type.Type) instanceTypeInfo {
	info := instanceTypeInfo{
		Name: t.Name, CurrentGeneration: t.Hypervisor() != "xen", BareMetal: t.Metal(), Hypervisor: t.Hypervisor(),
		UsageClasses: []string{"on-demand", "spot"}, Virtualization: []string{"hvm"},
		Architectures: []string{strings.Replace(t.Arch(), "amd64", "x86_64", 1)}, Manufacturer: t.Maker,
		VCPUs: t.VCPUs, MemoryMiB: t.MemoryMiB, ClockGHz: float64(t.SustainedMHz) / 1000,
		Interfaces: t.Interfaces, Addresses: t.AddressesPerInterface, CardInterfaces: t.Interfaces,
		Encrypts: t.EncryptsInTransit, EFAs: t.EFAs,
		EBSOptimized: lo.Ternary(t.EBSMbps > 0, "default", "unsupported"), EBSMbps: t.EBSMbps,
	}
	if t.CanNest {
		info.Features = []string{"nested-virtualization"}
	}
	if t.LocalNVMeGB > 0 {
		info.Disks = &localDisks{t.LocalNVMeGB, "required"}
	}
	if gpus := t.GPUs; gpus.Name != "" {
		info.GPUs = &chipInfos{Name: gpus.Name, Maker: gpus.Maker, Count: gpus.Count, MemoryMiB: t.GPUMemoryMiB}
	}
	if chips := t.Accelerators; t.NeuronCores > 0 {
		info.Neuron = &chipInfos{Name: chips.Name, Count: chips.Count, Cores: t.NeuronCores / chips.Count}
	} else if chips.Name != "" {
		info.Inference = &chipInfos{Name: chips.Name, Maker: chips.Maker, Count: chips.Count}
	}
	return info
}

// types lists what the region has.
func (c *Cloud) types() []ec2type.Type {
	return lo.Filter(ec2type.All(), func(t ec2type.Type, _ int) bool {
		return c.options.Offers == nil || c.options.Offers(t)
	})
}

func describeInstanceTypes(c *Cloud, q query) (page[instanceTypeInfo], error) {
	var all []instanceTypeInfo
	named := q.values("InstanceType")
	for _, t := range c.types() {
		if len(named) == 0 || slices.Contains(named, t.Name) {
			all = append(all, infoOf(t))
		}
	}
	return describe(c, q, "instanceTypeSet", all, func(info instanceTypeInfo) attributes {
		return attributes{
			"instance-type": {info.Name}, "bare-metal": {fmt.Sprint(info.BareMetal)},
			"supported-virtualization-type": info.Virtualization, "processor-info.supported-architecture": info.Architectures,
		}
	})
}

type offering struct {
	Type         string `xml:"instanceType"`
	LocationType string `xml:"locationType"`
	Location     string `xml:"location"`
}

func describeInstanceTypeOfferings(c *Cloud, q query) (page[offering], error) {
	var all []offering
	for _, t := range c.types() {
		for _, z := range zones {
			if q.get("LocationType") == "availability-zone-id" {
				all = append(all, offering{t.Name, "availability-zone-id", z.id})
			} else {
				all = append(all, offering{t.Name, "availability-zone", z.name})
			}
		}
	}
	return describe(c, q, "instanceTypeOfferingSet", all, func(o offering) attributes {
		return attributes{"instance-type": {o.Type}, "location": {o.Location}}
	})
}

type spotPrice struct {
	Type      string    `xml:"instanceType"`
	Zone      string    `xml:"availabilityZone"`
	Product   string    `xml:"productDescription"`
	Price     string    `xml:"spotPrice"`
	Timestamp time.Time `xml:"timestamp"`
}

// Real spot prices float. A fixed share of the on-demand price keeps runs repeatable.
const spotShare = 0.35

func describeSpotPriceHistory(c *Cloud, q query) (page[spotPrice], error) {
	var all []spotPrice
	for _, t := range lo.Filter(c.types(), func(t ec2type.Type, _ int) bool { return t.Priced() }) {
		for _, z := range zones {
			all = append(all, spotPrice{t.Name, z.name, "Linux/UNIX", fmt.Sprintf("%.6f", t.HourlyPrice*spotShare), now()})
		}
	}
	return describe(c, q, "spotPriceHistorySet", all, func(p spotPrice) attributes {
		return attributes{"instance-type": {p.Type}, "availability-zone": {p.Zone}}
	})
}

type image struct {
	ID           string `xml:"imageId"`
	Name         string `xml:"name"`
	Architecture string `xml:"architecture"`
	State        string `xml:"imageState"`
	Created      string `xml:"creationDate"`
}

func describeImages(c *Cloud, q query) (page[image], error) {
	const created = "2025-01-01T00:00:00.000Z"
	all := []image{
		{ImageAMD64, "shakedown-node-x86_64", "x86_64", "available", created},
		{ImageARM64, "shakedown-node-arm64", "arm64", "available", created},
	}
	return describe(c, q, "imagesSet", all, func(i image) attributes {
		return attributes{"image-id": {i.ID}, "name": {i.Name}, "state": {i.State}}.withTags(nil)
	})
}

func now() time.Time { return time.Now().UTC().Truncate(time.Millisecond) }
